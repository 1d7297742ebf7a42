"""The command line's arguments. The work, and all that is slow to import, is in `commands`."""

import atexit
import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from pdesolve.cli.arguments import assignments, plot_keys, times_key
from pdesolve.errors import InputError, PDESolveError
from pdesolve.suite.reasons import reason

app = typer.Typer(
    help="Solve PDEs to a tolerance, with no mesh.",
    epilog="Exit status: 0 done, 1 no solution or tolerance missed, 2 bad input.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _tolerance(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter("it is a relative error between 0 and 1, such as 1e-8.")
    return value


def _duration(value: float) -> float:
    if not 0 <= value < float("inf"):
        raise typer.BadParameter("it is a number of seconds, such as 5.")
    return value


def _limit(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("it is a number of seconds above zero, such as 30.")
    return value


def _file_option(text: str, metavar: str = "FILE") -> Any:
    return typer.Option(metavar=metavar, help=text)


Target = Annotated[
    str, typer.Argument(metavar="FILE|NAME", help="A problem file, or a name from pdesolve list.")
]
Tolerance = Annotated[
    float | None,
    typer.Option(metavar="T", callback=_tolerance, help="Relative L2 error; replaces the file's."),
]
Activation = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of the features: gaussian or tanh_difference.")
]
Offsets = Annotated[
    str | None, typer.Option(metavar="RULE", help="Of the features: midpoint or gauss_legendre.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Plot = Annotated[Path | None, _file_option("Write a picture: .png, .pdf or .svg.")]


def _named(option: str, metavar: str, text: str) -> Any:
    return typer.Option(option, metavar=f"NAME={metavar}", help=f"{text} May be repeated.")


Settings = Annotated[list[str] | None, _named("--set", "VALUE", "Replace a parameter.")]
Outputs = Annotated[
    list[str] | None, _named("--output", "FORMULA", "Add an output, like peak=max(u).")
]


def _given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _changes(settings: list[str] | None, outputs: list[str] | None) -> dict[str, dict[str, Any]]:
    """To the tables of the problem file."""
    changes = {"parameters": assignments("--set", settings)}
    return changes | ({"outputs": assignments("--output", outputs)} if outputs else {})


def _commands() -> Any:
    return import_module("pdesolve.cli.commands")


@app.command()
def solve(
    problem: Target,
    tol: Tolerance = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="X[,Y[,Z]]", help="Print the unknowns at a point. May be repeated."),
    ] = None,
    out: Annotated[
        Path | None,
        _file_option("Write the solution: .npz for ps.load; .vtu, or .pvd in time, for ParaView."),
    ] = None,
    plot: Plot = None,
    as_json: Json = False,
    max_seconds: Annotated[
        float | None,
        typer.Option(metavar="S", callback=_limit, help="Stop then, with the best answer so far."),
    ] = None,
    basis: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="polynomial, or prescribed for the paper's features."),
    ] = None,
    form: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="least_squares or energy; by default the faster."),
    ] = None,
    activation: Activation = None,
    offsets: Offsets = None,
    settings: Settings = None,
    outputs: Outputs = None,
    fields: Annotated[
        list[str] | None, _named("--field", "EXPR", "Write it to --out too, like q=-grad(u).")
    ] = None,
    show: Annotated[
        str | None, typer.Option(metavar="EXPR", help="Draw this in place of u.")
    ] = None,
    window: Annotated[
        str | None, typer.Option(metavar="X0,Y0,X1,Y1", help="Draw only this box; X0,X1 in 1D.")
    ] = None,
    contours: Annotated[
        str | None, typer.Option(metavar="N|A,B,...", help="Draw N level lines, or these levels.")
    ] = None,
    streamlines: Annotated[
        str | None, typer.Option(metavar="VECTOR", help="Draw its lines, like -grad(u).")
    ] = None,
    deform: Annotated[
        str | None, typer.Option(metavar="VECTOR", help="Draw the body displaced by it, like d.")
    ] = None,
    scale: Annotated[
        str | None, typer.Option(metavar="FACTOR", help="Magnify that displacement by so much.")
    ] = None,
    guess: Annotated[
        Path | None, _file_option("Start a nonlinear solve from a saved one.", "FILE.npz")
    ] = None,
    count: Annotated[str | None, typer.Option(metavar="N", help="Find N eigenvalues.")] = None,
    near: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Find the eigenvalues nearest to this.")
    ] = None,
    times: Annotated[
        str | None,
        typer.Option(metavar="T1,T2,...", help="Or FIRST:LAST:COUNT: the times to keep."),
    ] = None,
    initial: Annotated[
        Path | None, _file_option("Start a problem in time from a saved solution.", "FILE.npz")
    ] = None,
    animate: Annotated[Path | None, _file_option("Write a film of the times.", "FILE.gif")] = None,
) -> None:
    """Solve one problem. Ctrl-C stops it with the best answer so far."""
    options = _given(
        max_seconds=max_seconds,
        basis=basis,
        form=form,
        activation=activation,
        offsets=offsets,
        guess=guess,
    )
    changes = _changes(settings, outputs) | {
        "top": _given(count=count, near=near, times=times_key(times), initial=initial),
        "fields": assignments("--field", fields),
        "plot": plot_keys(
            window, contours, expression=show, streamlines=streamlines, deform=deform, scale=scale
        ),
    }
    _commands().solve(problem, tol, at or [], out, plot, animate, as_json, options, changes)


@app.command()
def sweep(
    problem: Target,
    vary: Annotated[list[str], _named("--vary", "VALUES", "As 1,2,5 or FIRST:LAST:COUNT[:log].")],
    out: Annotated[Path | None, _file_option("Write the table.", "FILE.csv")] = None,
    tol: Tolerance = None,
    settings: Settings = None,
    outputs: Outputs = None,
    as_json: Json = False,
) -> None:
    """Tabulate the outputs over values of parameters. Ctrl-C keeps the rows so far."""
    varied, changes = assignments("--vary", vary), _changes(settings, outputs)
    import_module("pdesolve.cli.sweeping").sweep(problem, varied, out, tol, as_json, changes)


@app.command()
def compare(
    problem: Target,
    tol: Tolerance = None,
    plot: Plot = None,
    as_json: Json = False,
    activation: Activation = None,
    offsets: Offsets = None,
    settings: Settings = None,
) -> None:
    """Solve one problem with both bases, one network and scikit-fem."""
    options = _given(activation=activation, offsets=offsets)
    _commands().compare(problem, tol, plot, as_json, options, assignments("--set", settings))


@app.command()
def bench(
    problems: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME|FILE|FOLDER]...", help="By default, the built-in suite."),
    ] = None,
    tol: Tolerance = None,
    report: Annotated[Path | None, _file_option("Write a page with pictures.", "FILE.html")] = None,
    as_json: Json = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
    ] = None,
    dim: Annotated[
        int | None, typer.Option(min=1, max=3, help="Only the problems of this dimension.")
    ] = None,
    fem_seconds: Annotated[
        float,
        typer.Option(
            metavar="S", callback=_duration, help="scikit-fem's time limit on each; 0 skips it."
        ),
    ] = 60.0,
    prescribed_seconds: Annotated[
        float,
        typer.Option(
            metavar="S", callback=_duration, help="That of the prescribed basis; 0 skips it."
        ),
    ] = 20.0,
) -> None:
    """Run a suite with both bases and scikit-fem, and check the answers."""
    status = _commands().bench(
        problems or [], tol, report, as_json, scheduler, dim, fem_seconds, prescribed_seconds
    )
    raise typer.Exit(status)


@app.command()
def paper(
    quick: Annotated[bool, typer.Option("--quick", help="Use lower resolutions.")] = False,
    out: Annotated[Path, _file_option("Where the figures go.", "FOLDER")] = Path("paper-results"),
    as_json: Json = False,
) -> None:
    """Reproduce the approximation experiments of Bi and Deng."""
    _commands().paper(quick, out, as_json)


@app.command("list")
def list_problems(as_json: Json = False) -> None:
    """List the built-in problems."""
    _commands().list_problems(as_json)


def main() -> None:
    """Run the command line. What the user can mend gets a message, and no traceback."""
    os.environ["MPLBACKEND"] = "Agg"
    atexit.register(gc.freeze)  # A last collection would take a quarter of a short command's time.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # Not every console can show ∫ or ².
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="pdesolve")
    except PDESolveError as error:
        shown = import_module("pdesolve.cli.output").printable(reason(error))
        print(f"Error: {shown}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
