"""Names as their programmers wrote them, from each compiler's symbols and debug information."""

import shutil

import pytest
from tests.support.harness import TARGETS, as_json, cached, rows_by_name, stakeout
from tests.support.naming import ask, parse_place, run, symbols
from tests.support.recorded import record_blocked

# For each compiler: a symbol that shows its presence; then symbols as it writes them, each with the name to be
# shown and, where that differs, the full name. Those that keep their names are C's.
SYMBOLS = {
    "none": ("puts", [(name, name) for name in (
        "foo__bar", "main_", "MAIN__", "camlFoo__bar_1", "Foo_bar_info", "_i_a__b_", "get__id_2", "a.b_1c")]),
    "gfortran": ("_gfortran_set_args", [
        ("__heat_MOD_relax", "heat::relax"),
        ("__heat_MOD_relax.constprop.0", "heat::relax"),
        ("__heat_MOD_relax._omp_fn.0", "heat::relax._omp_fn.0"),
        ("__heat.impl_MOD_priv", "heat::priv", "heat::priv#impl"),
        ("MAIN__", "main program"), ("dgemm_", "dgemm", "dgemm_"),
        ("master.0.old_style_", "old_style", "old_style_"),
        ("inner.0.isra.0", "inner"), ("For_C_", "For_C_"), ("foo__bar", "foo__bar"),
    ]),
    "flang": ("_FortranAProgramStart", [
        ("_QMheatPrelax", "heat::relax"), ("_QMheatFrelaxPinner", "heat::relax::inner"), ("_QFPlocal", "local"),
        ("_QMheatSimplPpriv", "heat::priv", "heat::priv#impl"), ("_QQmain", "main program"),
    ]),
    "gnat": ("__gnat_initialize", [
        ("_ada_tick", "tick"), ("tick__clock__advance.186", "tick.clock.advance"),
        ("tick__clock__advance__2.189", "tick.clock.advance", "tick.clock.advance#2"),
        ("tick__clock__advance__B_1__in_block.188", "tick.clock.advance.in_block"),
        ("tick__clock__Oadd.190", 'tick.clock."+"'), ("tick__workerTKB.4", "tick.worker"),
        ("tick__counter__incN.194", "tick.counter.inc"), ("tick__counter__wait_E853b.2", "tick.counter.wait"),
        ("tick__cafUe9_W03b1", "tick.café_α"), ("ada_main___elabb", "ada_main'Elab_Body"),
        ("ada__text_io__put_line", "ada.text_io.put_line"), ("uv__io_poll", "uv__io_poll"),
    ]),
    "ocamlopt": ("caml_call_gc", [
        ("camlStdlib__List__init_227", "Stdlib.List.init", "Stdlib.List.init#227"),
        ("camlStdlib__List.init_319", "Stdlib.List.init", "Stdlib.List.init#319"),
        ("camlOc__$2b$7c_81", "Oc.+|", "Oc.+|#81"), ("camlOc.fib$27_85", "Oc.fib'", "Oc.fib'#85"),
        ("camlOc__a__b_90", "Oc.a__b", "Oc.a__b#90"), ("camlDune__exe__Main__entry", "Main.entry"),
        ("caml_apply2", "caml_apply2"), ("camlOc.", "camlOc."),
    ]),
    "ghc": ("stg_ap_p_fast", [
        ("Main_fibzq_info", "Main.fib'"), ("Main_zlzpzg_info", "Main.<+>"), ("Main_T_con_info", "Main.T"),
        ("base_SystemziPosixziInternals_zdwfdFileSizze_info", "System.Posix.Internals.fdFileSize",
         "System.Posix.Internals.fdFileSize#worker"),
        ("ghczmprim_GHCziTuple_Z3T_con_info", "GHC.Tuple.(,,)"), ("Main_cafz0e9U_info", "Main.café"),
        ("stg_ap_pv_info", "stg_ap_pv_info"), ("get_cpu_info", "get_cpu_info"),
    ]),
    "gccgo": ("internal_1cpu..import", [
        ("net_1http.Request.outgoingLength", "net/http.Request.outgoingLength"), ("main.part", "main.part"),
        ("golang_0org_1x_1net.Dial", "golang.org/x/net.Dial"), ("main._65_7uint..eq", "main.[5]uint.eq"),
        ("main.gr_u00f6_u00dfe__x..func1", "main.größe_x.func1"), ("runtime_cpuinit", "runtime_cpuinit"),
    ]),
    "gccgo-10": ("internal..z2fcpu..import", [
        ("net..z2fhttp.set_body", "net/http.set_body"), ("golang.x2eorg..z2fx.Dial", "golang.org/x.Dial"),
    ]),
    "fpc": ("fpc_initializeunits", [
        ("P$PAS_$$_NO_ARGS", "PAS.NO_ARGS", "PAS.NO_ARGS()"),
        ("SHAPES$_$TSHAPE_$__$$_AREA$LONGINT$BYTE$$DOUBLE", "SHAPES.TSHAPE.AREA",
         "SHAPES.TSHAPE.AREA(LONGINT, BYTE): DOUBLE"),
        ("P$PAS$_$DOWORK$LONGINT_$$_NESTED", "PAS.DOWORK.NESTED", "PAS.DOWORK.NESTED#LONGINT()"),
        ("P$PAS_$$_$plus$TR$TR$$TR", "PAS.operator+", "PAS.operator+(TR, TR): TR"),
    ]),
    "nim": ("NimMain", [
        ("fib_it__ni_5", "ni.fib_it", "ni.fib_it#5"), ("plusbar___ni_u1", "ni.+|", "ni.+|#1"),
        ("addInt__stdZprivateZdigitsutils_189", "digitsutils.addInt", "digitsutils.addInt#189"),
        ("grXC3XB6XC3X9Fe___ni_15", "ni.größe", "ni.größe#15"), ("attreq___ni_7", "ni.attr=", "ni.attr=#7"),
        ("eqdestroy___ni_9", "ni.=destroy", "ni.=destroy#9"), ("uv__io_poll", "uv__io_poll"),
    ]),
    "crystal": ("__crystal_main", [
        ("*String#starts_with?<Char>:Bool", "String#starts_with?", "String#starts_with?<Char>:Bool"),
        ("*Array(Int32)@Array(T)#<<<Int32>:Nil", "Array#<<", "Array#<<<Int32>:Nil for Array(Int32)"),
        ("*Time::Span::new:Time::Span", "Time::Span::new", "Time::Span::new:Time::Span"),
        ("~procProc(Nil)@/src/app.cr:9", "proc at app.cr:9"),
    ]),
    "gobjc": ("__objc_exec_class", [
        ("_i_Plain__scale_by_", "-[Plain scale:by:]"), ("_i_Plain_Extra_more_", "-[Plain(Extra) more:]"),
        ("_c_My_Shape__make_one", "+[My_Shape make_one]"),
    ]),
    "gm2": ("_M2_StrIO_init", [
        ("StrIO_WriteString", "StrIO.WriteString"), ("m2pim_StrIO_WriteLn", "StrIO.WriteLn"),
        ("_M2_Hello_init", "Hello"), ("Other_Write", "Other_Write"),
    ]),
    "gnucobol": ("cob_module_global_enter", [
        ("PAY__ROLL", "PAY-ROLL"), ("PAY__ROLL_", "PAY-ROLL"), ("foo__bar", "foo__bar"),
    ]),
}


def names_at(program, addresses):
    return [parse_place(lines[-1])[:2] for lines in ask([program], addresses)]


@pytest.mark.parametrize("compiler", SYMBOLS)
def test_symbols_alone(compiler, tmp_path):
    marker, cases = SYMBOLS[compiler]
    lines = ['.file "program.c"']
    for symbol in [marker, *(case[0] for case in cases)]:
        lines += [f'.type "{symbol}", %function', f'"{symbol}": .zero 16', f'.size "{symbol}", 16']
    # A static function that ends in an underscore would be C's.
    lines += [f'.globl "{case[0]}"' for case in cases if compiler == "gfortran"]
    run("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", tmp_path / "lib", input="\n".join(lines) + "\n")
    first = symbols(tmp_path / "lib")[marker] + 16
    found = names_at(tmp_path / "lib", range(first, first + 16 * len(cases), 16))
    assert found == [(case[1], case[-1]) for case in cases]


def test_objective_c_selector_with_an_underscore(tmp_path):
    source = "@implementation Shape\n- (int)scale_to:(int)a by:(int)b { return a * b; }\n@end\n"
    run("clang", "-g", "-shared", "-fPIC", "-fobjc-runtime=gcc", "-xobjective-c", "-", "-o", tmp_path / "lib",
        input=source)
    start = symbols(tmp_path / "lib")["_i_Shape__scale_to_by_"]
    assert names_at(tmp_path / "lib", [start]) == [("-[Shape scale_to:by:]",) * 2]


def needs(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")


def mixed_program(*flags):
    needs("gfortran")
    sources = [TARGETS / "names" / name for name in ("heat.f90", "beside_fortran.c")]
    command = ["gfortran", *flags, *sources, "-o"]
    return cached("heat", (command, [source.read_bytes() for source in sources]),
                  lambda out: run(*command, out, cwd=out.parent))


@pytest.mark.parametrize("debug, expected", [
    ("-g", ["simulate", "heat::relax", "heat::relax::smooth", "report", "helper_", "foo__bar", "count_"]),
    # Nothing but debug information tells a global function of C's from one of Fortran's.
    ("-g0", ["main program", "heat::relax", "smooth", "report", "helper_", "foo__bar", "count"]),
])
def test_fortran_beside_c(debug, expected):
    program = mixed_program(debug)
    starts = {name.partition(".")[0]: address for name, address in symbols(program).items()}
    wanted = ["MAIN__", "__heat_MOD_relax", "smooth", "report_", "helper_", "foo__bar", "count_"]
    assert [name for name, _ in names_at(program, [starts[name] for name in wanted])] == expected


def test_a_wrapper_for_fortran_is_told_from_its_function(tmp_path):
    source = """#include <stdio.h>
        void _gfortran_set_args(void) {}
        void send_all(void) { puts("ready"); fflush(stdout); getchar(); }
        void send_all_(void) { send_all(); }
        int main(void) { send_all_(); }"""
    run("gcc", "-xc", "-", "-o", tmp_path / "app", input=source)
    path = record_blocked(tmp_path / "app", tmp_path / "run.stakeout")
    assert {"send_all", "send_all_"} <= set(rows_by_name(as_json("report", path, "--limit", 0)))


def test_inlined_fortran_is_found_by_the_names_shown(tmp_path):
    program = mixed_program("-g", "-O2", "-fopenmp", "-fno-optimize-sibling-calls")
    path = record_blocked(program, tmp_path / "run.stakeout")
    report = as_json("report", path, "--focus", "heat::relax::smooth", "--own-code")
    assert {"simulate", "heat::relax", "heat::relax._omp_fn.0", "heat::relax::smooth"} <= set(rows_by_name(report))
    assert "call smooth" in stakeout("report", path, "--view", "source=heat::relax._omp_fn.0").stdout


@pytest.mark.soak
@pytest.mark.parametrize("flags", [["-g"], ["-g0"], ["-g", "-O2"]], ids=" ".join)
def test_ada(flags, tmp_path):
    needs("gnatmake")
    run("gnatmake", *flags, TARGETS / "names" / "tick.adb", cwd=tmp_path)
    path = record_blocked(tmp_path / "tick", tmp_path / "run.stakeout")
    report = as_json("report", path, "--focus", 'tick.clock."+"')
    assert {"tick", "tick.clock.advance", 'tick.clock."+"'} <= set(rows_by_name(report))
