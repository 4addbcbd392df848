import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof.compiler.instructions import is_padding, kind_of
from gemmprof.compiler.loops import hottest
from gemmprof.compiler.parsers import read_dump

MIX = {"load": 1, "fma": 1, "store": 1, "other": 3}
# One function: each instruction's address, bytes, AT&T form and Intel form.
AXPY = [
    (0x00, "31 c0", "xor %eax,%eax", "xor eax,eax"),
    (0x02, "c5 fc 10 0c 06", "vmovups (%rsi,%rax,1),%ymm1", "vmovups ymm1,YMMWORD PTR [rsi+rax]"),
    (0x07, "c4 e2 7d a8 0c 07", "vfmadd213ps (%rdi),%ymm0,%ymm1", "vfmadd213ps ymm1,ymm0,[rdi]"),
    (0x0D, "c5 fc 11 0c 07", "vmovups %ymm1,(%rdi,%rax,1)", "vmovups YMMWORD PTR [rdi+rax],ymm1"),
    (0x12, "90", "nop", "nop"),
    (0x13, "48 83 c0 20", "add $0x20,%rax", "add rax,0x20"),
    (0x17, "48 39 d0", "cmp %rdx,%rax", "cmp rax,rdx"),
    (0x1A, "75 e6", "jne TOP", "jne TOP"),
    (0x1C, "c3", "ret", "ret"),
]
# Each tool's heading, row, and way to name the top of the loop.
TOOLS = {
    "objdump": ("0000000000000000 <axpy>:", "{at:4x}:\t{raw} \t{text}", "2 <axpy+0x2>"),
    "no bytes": ("0000000000000000 <axpy>:", "{at:4x}:\t{text}", "2 <axpy+0x2>"),
    "arrows": ("0000000000000000 <axpy>:", "{at:4x}:\t|  /-> {raw} \t{text}", "2 <axpy+0x2>"),
    "source": (
        "0000000000000000 <axpy>:",
        "/src/a.c:3\n  add: y[i] += a * x[i];\n{at:4x}:\t{text}",
        "0x2 <axpy+0x2>",
    ),
    "prefixed": ("", "{at:016x} <axpy+0x{at:x}> {text}", "0000000000000002 <axpy+0x2>"),
    "no colon": ("axpy:", "0x{at:x} {text}", "0x2"),
    "otool": ("axpy:", "{at:016x}\t{text}", "0x2"),
    "gdb": (
        "Dump of assembler code for function axpy(float*, long):",
        "   0x{at:016x} <+{at}>:\t{raw}\t{text}",
        "0x2 <axpy(float*, long)+2>",
    ),
    "lldb": ("a.out`axpy:", "a.out[0x{at:x}] <+{at}>: {text}", "0x2   ; <+2> at a.c:3"),
    "perf": (
        "         : 5    0000000000000000 <axpy>:",
        "    1.00 :   {at:x}:   {text}",
        "2 <axpy+0x2>",
    ),
}
BARE = """\
scale(float*, long):
        test    rsi, rsi
        jle     .L9
.L2:    mulss   xmm0, DWORD PTR [rdi]
        dec     rsi
        jne     .L2
.L9:
        jmp     other(int)
other(int):
        xor     eax, eax
        ret
"""
INLINE = """\
.visible .entry wait_and_sum(.param .u32 n) {
    .reg .b32 %r<4>;
$L__BB0_1:
    add.s32 %r2, %r2, 1;
    { .reg .pred done; WAIT: mbarrier.try_wait.shared::cta.b64 done, [%r3], 0;
      @!done bra WAIT; }
    wgmma.fence.sync.aligned;
    {.reg .b16 t; fma.rn.f16 t,%rs2,%rs3,%rs1; /* not: fma.rn.f16 t,t,t,t;
    } */ fma.rn.f16 %rs1,t,t,t;}
    mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
        {%f1, %f2, %f3, %f4},
        {%r1, %r2}, {%r3}, {%f1, %f2, %f3, %f4};
    @%p2 cp.async.cg.shared.global [%r1], [%rd1], 16; cp.async.commit_group;
    {
    .reg .pred done;
    WAIT:
    mbarrier.try_wait.shared::cta.b64 done, [%r3], 1;
    @done bra DONE;
    bra WAIT;
    DONE:
    }
    @%p1 bra $L__BB0_1;
    ret;
}
"""
SOURCE = """
void report(int);
void product(int n, const float *a, const float *b, float *restrict c) {
    for (int i = 0; i < n; i++)
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
    report(n);
}
#define CASE(step) case step: for (int i = 0; i < n; i += step) x[i] *= x[i + step]; break;
void by_case(int which, int n, double *x) {
    switch (which) { CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) }
}
"""


def listed(tool, intel=False):
    heading, row, top = TOOLS[tool]
    rows = [row.format(at=at, raw=raw, text=forms[intel]) for at, raw, *forms in AXPY]
    return "\n".join([heading, *rows, ""]).replace("TOP", top)


def loops_of(text):
    graphs = read_dump(text, "listing").graphs
    return {g.name: [(loop.depth, loop.lanes, loop.mix) for loop in g.loops] for g in graphs}


@pytest.mark.parametrize("intel", [False, True])
@pytest.mark.parametrize("tool", TOOLS)
def test_every_tools_listing_gives_the_same_loop(tool, intel):
    assert loops_of(listed(tool, intel)) == {"axpy": [(1, 8, MIX)]}
    assert not read_dump(listed(tool, intel), "listing").warnings


@pytest.mark.parametrize(
    ("kind", "forms"),
    [
        ("store", ["movss %xmm0,(%rax)", "movss DWORD PTR [rax], xmm0", "str s0, [x1], #4"]),
        ("store", ["addl $1,8(%rsp)", "add dword ptr [rsp + 8], 1", "MOV [RDI], EAX"]),
        ("store", ["vmovups %zmm0,(%rdi){%k1}", "vmovups [rdi]{k1}, zmm0", "stp q0, q1, [sp]"]),
        ("store", ["vextractf128 $1,%ymm0,(%rdi)", "rep stosq", "movl %eax,total"]),
        ("load", ["cmpq $0,(%rdi)", "cmp QWORD PTR [rdi], 0", "ld1r {v0.4s}, [x0]"]),
        ("load", ["mov %fs:0x28,%rax", "mov rax, QWORD PTR fs:40", "vbroadcastss (%rsi),%ymm0"]),
        ("load", ["vgatherdps (%rax,%ymm1,4),%ymm0{%k1}", "idivl (%rdi)", "ldp d0, d1, [x0]"]),
        ("other", ["leaq 8(%rdi),%rax", "lea rax, [rdi+8]", "prefetcht0 (%rdi)"]),
        ("other", ["vmovaps %ymm0,%ymm1", "mov v0.s[1], v1.s[0]", "mov eax, OFFSET FLAT:.LC0"]),
        ("fma", ["vfmadd231ps (%rdi){1to16},%zmm0,%zmm1", "fmla.4s v0, v1, v2[0]"]),
        ("fma", ["smlal2 v0.4s, v1.8h, v2.h[0]", "vpmaddwd %ymm0,%ymm1,%ymm2"]),
    ],
)
def test_an_instruction_is_of_one_kind_in_every_syntax(kind, forms):
    assert [kind_of(text)[0] for text in forms] == [kind] * len(forms)


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("objdump")), reason="no compiler")
def test_a_compilers_assembly_and_its_disassembly_agree():
    def run(command):
        return subprocess.check_output(command.split(), input=SOURCE, text=True)

    run("cc -O3 -g -S -x c - -o a.s")
    run("cc -c a.s -o a.o")
    with open("a.s") as file:
        assembly = file.read()
    expected = loops_of(assembly)
    assert (3, 4) in [(depth, lanes) for depth, lanes, _ in expected["product"]]
    assert len(expected["by_case"]) >= 6
    for flags in ("-d", "-drSlw --no-show-raw-insn", "-d -Mintel"):
        assert loops_of(run(f"objdump {flags} a.o")) == expected
    without_directives = re.sub(r"(?m)^\s*\.(?!long\s+\.L)[a-z].*\n", "", assembly)
    assert loops_of(without_directives) == expected


def test_each_instruction_has_its_source_line():
    text = ".type f,@function\nf:\n incq %rax\n .loc 1 7\n nop\n incq %rbx\n .loc 1 9\n ret\n"
    (block,) = read_dump(text, "lines").graphs[0].blocks
    assert (block.instruction_lines, block.lines) == ((0, 7, 9), (7, 9))


def test_bare_functions_are_told_apart():
    assert loops_of(BARE) == {"scale": [(1, 1, {"float": 1, "other": 2})], "other": []}


def test_labels_of_handwritten_code_stay_in_their_function():
    text = """
    dot:    b test
    body:   ld1 {v0.4s}, [x0], #16   // fmla v9.4s, v9.4s, v9.4s
    1:      fmla v1.4s, v0.4s, v0.4s
            tbnz w3, #0, 1b
    test:   subs x1, x1, #1
            b.ge body
            ret
    """
    assert [(depth, lanes) for depth, lanes, _ in loops_of(text)["dot"]] == [(1, None), (2, 4)]


def test_statements_of_inline_assembly_are_each_counted():
    body = "1: vmovups (%rsi),%ymm1; vfmadd231ps %ymm1,%ymm0,%ymm2\nvmovups %ymm2,(%rdi); jne 1b"
    text = f"\t.type f, @function\nf:\n#APP\n{body}\n#NO_APP\n\tret\n\t.size f, .-f\n"
    assert loops_of(text) == {"f": [(1, 8, MIX | {"other": 1})]}


def test_scalable_vectors_have_no_count_of_lanes():
    text = "f:\n.L1: fmla z0.s, p0/m, z1.s, z2.s\n subs x0, x0, #1\n b.ne .L1\n ret"
    assert loops_of(text) == {"f": [(1, None, {"fma": 1, "other": 2})]}


@pytest.mark.parametrize("jump", ["b 0 <memcpy>", "b 0x8 <f+0x8>"])
def test_a_tail_call_before_linking_is_no_loop(jump):
    text = f"0000000000000000 <f>:\n 0: mov x2, x3\n 4: mov x1, x4\n 8: {jump}\n"
    assert loops_of(text) == {"f": []}


def test_a_debuggers_excerpt_needs_no_heading():
    text = """
    ->  0x100004010 <+40>: ldp    q0, q1, [x3], #0x20
        0x100004014 <+44>: fmla.2d v2, v0, v1
        0x100004018 <+48>: subs   x4, x4, #0x2
        0x10000401c <+52>: b.ne   0x100004010               ; <+40> at dot.c:5:3
    """
    assert list(loops_of(text).values()) == [[(1, 2, {"load": 1, "fma": 1, "other": 2})]]


def test_perf_annotates_samples_become_heat():
    text = """Percent
            0000000000001100 <sum>:
     25.00        xor    %eax,%eax
                for (i = 0; i < n; i++)
     50.00   2:   addss  (%rdi,%rax,4),%xmm0
                  inc    %rax
     25.00      ↑ jne    2
                ← ret
    """
    (loop,) = read_dump(text, "perf").graphs[0].loops
    assert (loop.heat, loop.mix) == (0.75, {"float": 1, "other": 2})


def test_inline_ptx_is_read_statement_by_statement():
    (graph,) = read_dump(INLINE, "inline").graphs
    assert [loop.depth for loop in graph.loops] == [1, 2, 2]
    assert hottest(graph).mix == {"fma": 3, "load": 1, "other": 4}


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (BARE.partition("        jne")[0], "only in part"),
        (listed("objdump").replace("jne 2 <axpy+0x2>", "jne 40 <axpy+0x40>"), "only in part"),
        (listed("objdump").replace("cmp %rdx,%rax", "(bad)"), "could not decode 1"),
        (listed("objdump").replace("xor %eax,%eax", "ret"), "does not reach"),
        (".macro STEP\n addss xmm0, [rdi]\n.endm\n" + BARE, "macros"),
    ],
)
def test_what_may_be_missing_is_said(text, warning):
    assert warning in " ".join(read_dump(text, "listing").warnings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<f>:\n\tadd $1,%rax\n\tjne <f+0x2>\n\tret\n", "no address column"),
        ("00000000 <f>:\n 0: lw a0,0(a1)\n 4: add a0,a0,a2\n 8: bnez a0,0 <f>\n", "neither x86"),
        ("def main():\n    return 1\nelse:\n    pass\n", "not a dump"),
    ],
)
def test_what_cannot_be_read_is_refused(text, cause):
    with pytest.raises(gemmprof.InputError, match=cause):
        read_dump(text, "listing")


@given(st.sampled_from([BARE, INLINE, *map(listed, TOOLS)]), st.randoms(use_true_random=True))
def test_any_damage_gives_a_graph_or_a_clear_error(text, random):
    lines = text.splitlines()
    for _ in range(random.randint(1, 5)):
        at, other = random.randrange(len(lines)), random.choice(lines)
        lines[at] = random.choice(["", other, lines[at][: random.randrange(30)], lines[at] + other])
    try:
        assert all(graph.blocks for graph in read_dump("\n".join(lines), "damaged").graphs)
    except gemmprof.InputError as error:
        assert error.remedy


def test_a_name_for_a_register_is_no_instruction():
    text = "  count .req x0\nspin:\n1:  subs x0, x0, #1\n  ldr q0, [x1]\n  b.ne 1b\n  ret\n"
    assert [graph.name for graph in read_dump(text, "spin.S").graphs] == ["spin"]


def test_a_loop_that_only_moves_has_no_lanes():
    text = "fill:\n1:  movups %xmm0, (%rdi)\n  add $16, %rdi\n  dec %rsi\n  jne 1b\n  ret\n"
    assert [loop.lanes for loop in read_dump(text, "fill.s").graphs[0].loops] == [None]


def test_the_padding_of_32_bit_code():
    forms = ["lea 0x0(%esi,%eiz,1),%esi", "lea 0x0(%edi),%edi", "lea esi,[esi+eiz*1+0x0]"]
    assert all(map(is_padding, forms))
    assert not any(map(is_padding, ["lea 0x0(%esi),%edi", "lea 0x4(%esi),%esi"]))


def test_reserved_space_is_no_function():
    text = "add:\n  add rax, rdi\n  mov rbx, rax\n  ret\nsection .bss\nrows: resd 1\nc resq 9\n"
    assert [graph.name for graph in read_dump(text, "add.asm").graphs] == ["add"]
