"""`pullarm export`."""

import gzip
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import IO, Annotated, cast

import typer

from pullarm.cli.files import whole_file
from pullarm.cli.output import fail, note, print_json, progress, safe
from pullarm.cli.remote import DEFAULT_URL, EXIT_UNAVAILABLE, Json, Key, Remote, Url, path

app = typer.Typer()


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


@app.command()
def export(
    bandit: Annotated[str, typer.Argument(help="The bandit's name.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .jsonl or .csv file, or either with .gz. By default, stdout."),
    ] = None,
    form: Annotated[
        Format | None,
        typer.Option("--format", case_sensitive=False, help="By default, as the file's name says, or jsonl."),
    ] = None,
    after: Annotated[str | None, typer.Option(help="Go on from this row's cursor.")] = None,
    settled: Annotated[bool, typer.Option("--settled", help="Stop at the first pending decision.")] = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Write a bandit's decisions, with their rewards, as JSON Lines or CSV."""
    import httpx

    from pullarm.offline.exporting import LogWriter

    output = None if output == Path("-") else output
    named_csv = output is not None and output.name.lower().removesuffix(".gz").endswith(".csv")
    if as_json and output is None and form is Format.CSV:
        fail("--json and --format csv cannot share stdout; name a file with --output.")
    params = {"settled": settled} | ({"after": after} if after else {})
    with (
        Remote(url, key).stream("GET", path("bandits", bandit, "log"), params=params) as response,
        _destination(output) as file,
        progress() as bar,
    ):
        if "ndjson" not in response.headers.get("content-type", ""):
            fail(f"{safe(url)} did not answer with JSON Lines. Is it a pullarm service?")
        writer = LogWriter(file, as_csv=form is Format.CSV if form else named_csv)
        task = bar.add_task("", total=None, visible=output is not None)
        try:
            for piece in response.iter_bytes():
                writer.write(piece)
                bar.update(task, description=f"{writer.rows:,} rows")
        except httpx.RequestError:
            fail(
                f"the export broke off after {writer.rows:,} rows: the service or its store went away, or "
                "the log was reset or trimmed meanwhile. Run it again.",
                EXIT_UNAVAILABLE,
            )
    if output is None:
        return
    if as_json:
        print_json({"rows": writer.rows, "cursor": writer.cursor or after, "file": str(output)})
    else:
        note(f"Wrote {writer.rows:,} rows to {safe(output)}")


@contextmanager
def _destination(output: Path | None) -> Iterator[IO[bytes]]:
    if output is None:
        yield sys.stdout.buffer
        return
    try:
        with (
            whole_file(output, 0o666) as file,
            gzip.open(file, "wb", 5) if output.suffix.lower() == ".gz" else nullcontext(file) as stream,
        ):
            yield cast(IO[bytes], stream)
    except OSError as error:
        fail(f"{safe(output)} cannot be written: {error.strerror}.")
