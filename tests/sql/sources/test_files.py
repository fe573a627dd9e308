import gzip
import json
import subprocess
import sys
import zipfile
from datetime import datetime

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulewood.errors import RulewoodError
from rulewood.text import TEXT
from rulewood_server.runtime.paths import DataFolders
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.sources import limits
from rulewood_sql.sources.files.reading import read_source
from rulewood_sql.sources.files.typed import read_parquet
from rulewood_sql.sources.intake import take_in
from tests.sql.helpers import fit_lightgbm, read

CLEAN = {
    "zip": ["007", "120", "033"],
    "amount": [1234.5, None, -2.25],
    "land": ["Köln", "NA", "Köln"],
    "y": ["Yes", "No", "Yes"],
}
CSV = "zip,amount,land,y\n007,1234.5,Köln,Yes\n120,,NA,No\n033,-2.25,Köln,Yes\n"
GERMAN = "zip;amount;land;y\r\n007;1.234,5 €;Köln;Yes\r\n120; ;NA;No\r\n033;-2,25 €;Köln;Yes\r\n"
UNTIDY = (
    'Report\n\n zip ,amount , land,Y,\n007,"$1,234.50", Köln,Yes,\n,,,,\n \n120,n/a,NA ,No,\n'
    "033,($2.25),köln,yes,\nTotal,1232.25,,,\nMade on Monday,,,,\n"
)


def cells(data, target="y", **arguments):
    frame = take_in(AddModelSpec(data, target, **arguments)).frame
    return {name.lower(): [None if pd.isna(cell) else cell for cell in frame[name]] for name in frame}


def saved(folder, name, content):
    (folder / name.split("#")[0]).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


FORMS = {
    "bom.csv": CSV.encode("utf-8-sig"),
    "tabs.TSV.GZ": gzip.compress(CSV.replace(",", "\t").encode()),
    "unicode.txt#utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "marked.txt": CSV.replace(",", "\t").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "spaced.csv": CSV.replace(",Köln", ', "Köln"').replace(",y", ', "y"'),
    "rows.data": CSV,
    "twice.csv": "".join(f"{line},{line.split(',')[2]}\n" for line in CSV.splitlines()),
    **{
        f"quoted{ord(mark)}.csv": pd.DataFrame(CLEAN).to_csv(sep=mark, index=False, quoting=2)
        for mark in ",;\t| "
    },
    "german.csv#windows-1252": GERMAN.encode("cp1252"),
    "hint.csv": "sep=;\r\n" + GERMAN,
    "titled.csv": "March\r\n\r\n" + GERMAN,
    "untidy.csv": UNTIDY,
    "rows.jsonl": "\n\n".join(
        json.dumps(dict(zip(CLEAN, row, strict=True))) for row in zip(*CLEAN.values(), strict=True)
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_as_it_was_saved_reads_as_the_clean_one(tmp_path, name):
    file = saved(tmp_path, name, FORMS[name])
    assert cells(file, " y") == CLEAN
    assert cells(pd.DataFrame(CLEAN), holdout=file) == {name: 2 * held for name, held in CLEAN.items()}


@pytest.mark.parametrize(
    ("column", "beside", "expected"),
    [
        (["1.234", "567"], "0,5", [1234, 567]),
        (["1.234", "567"], "0.5", [1.234, 567]),
        (["1,234", "567"], "0.5", [1234, 567]),
        (["1,234", "567"], "0,5", [1.234, 567]),
        (["1\xa0234,5", "7-"], "x", [1234.5, -7]),
        (["1,23,456", "\u22127"], "x", [123456, -7]),
        (["12,3 %", "0"], "x", [0.123, 0]),
        (["a", "A"], "x", ["a", "A"]),
        (["01.02.2024", "13.02.2024"], "0,5", ["01.02.2024", "13.02.2024"]),
        (["1.234", "567"], "x", "Row 1 of column 'v' holds '1.234'"),
        (["567", "1,234"], "x", "Row 2 of column 'v' holds '1,234'"),
        (["$5", "€5"], "x", "another unit"),
        (["5%", "5"], "x", "another unit"),
    ],
)
def test_a_number_is_read_as_the_file_proves_or_refused(tmp_path, column, beside, expected):
    file = saved(tmp_path, "t.csv", "v;w;y\n" + "".join(f"{cell};{beside};1\n" for cell in column))
    if isinstance(expected, list):
        assert cells(file)["v"] == expected
    else:
        with pytest.raises(RulewoodError, match=expected):
            cells(file)
        assert cells(file, exclude_columns=["V"])["v"] == column


FAULTS = {
    "latin.csv": (CSV.encode("cp1252"), "Line 2 is not UTF-8.*#windows-1252"),
    "late.csv": (b"a,y\n" + b"1,x\n" * 500 + b"2,\xe9\n", "Line 502 is not UTF-8"),
    "wide.csv": (CSV.replace("ö", "o").encode("utf-16-le"), "#utf-16-le"),
    "strays.csv": ('a,n,y\nx,1,0\n"TV,2,1\nx,3,0\n27",4,1\n', "line 3 opens a double quote"),
    "ditto.csv": ('n;a;y\r\n1;"x\r\ny";0\r\n2;";1\r\n3;";0\r\n', "line 4 opens a double quote"),
    "open.csv": ('a,y\nx,1\n"TV,2\nx,3\n', "line 3 opens a double quote"),
    "unequal.csv": ("a,a,y\n1,2,0\n", "More than one column is named 'a'"),
    "numbers.csv": ("5.1,?,1\n4.9,3,0\n5.3,2,1\n", "#no-header"),
    "counts.csv": ("m,0,1,2.5\nf,1,8,2.1\nm,0,0,3.5\n", "#no-header"),
    "words.csv": ("e,x,s\np,x,s\ne,b,y\n", "#no-header"),
    "a.zip": (CSV, "Unzip it"),
    "a.csv#klingon": (CSV, "not text in 'klingon'"),
    "cut.csv": (CSV + "044,1", "Line 5 has 2 cells"),
    "quote.csv": (CSV.replace("No", '"No'), "line 3 opens a double quote"),
    "a.jsonl": ('{"y": 1}\n[2]\n', "Line 2 is not a JSON object"),
    "a.xlsx": (CSV, "Excel workbook"),
    "a.duckdb": (CSV, "DuckDB file"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(tmp_path, name):
    content, cause = FAULTS[name]
    with pytest.raises(RulewoodError, match=cause):
        cells(saved(tmp_path, name, content))


def test_cells_may_span_lines(tmp_path):
    assert cells(saved(tmp_path, "t.csv", "a,y\n" + '"x;\ny",1\n' * 300))["a"] == ["x;\ny"] * 300


@pytest.mark.parametrize("cell", ["1 Main St, Flat 2\nLeeds", 'a,"b"\r\nc,d\r\n', "\nx"])
@pytest.mark.parametrize("mark", ",;")
def test_prose_on_several_lines_is_not_taken_for_rows(tmp_path, cell, mark):
    frame = pd.DataFrame({"a": [cell, "x", cell], "y": ["1", "0", "1"]}, dtype=TEXT)
    for columns in (["a", "y"], ["y", "a"]):
        frame[columns].to_csv(tmp_path / "t.csv", index=False, sep=mark)
        assert read_source(tmp_path / "t.csv", "data").frame.equals(frame[columns])


def test_a_table_with_no_header_is_read_whole_under_made_up_names(workspace, table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False, header=False, sep=";", decimal=",")
    table.to_excel(tmp_path / "t.xlsx", index=False, header=False, engine="xlsxwriter")
    target = f"column_{list(table).index('churn') + 1}"
    for name in ("t.csv", "t.xlsx"):
        with pytest.raises(RulewoodError, match="no header"):
            read_source(tmp_path / name, "data")
        assert len(read_source(tmp_path / f"{name}#has-header", "data").frame) == len(table) - 1
    text, sheet = map(DataFolders([tmp_path]).resolve_table, ["t.csv#utf-8#no-header", "t.xlsx#no-header"])
    workspace.add_model("m", text, target, holdout=sheet)
    workspace.score_data("m", text, "again")
    assert workspace.query("SELECT count(*) FROM m__rows").rows[0][0] == 3 * len(table)


@pytest.mark.parametrize("header", ["0,1,2", "2019,2021,y", "400.5,402.1,y", "1,5,y"])
def test_numbers_may_be_names(tmp_path, header):
    file = saved(tmp_path, "t.csv", f"{header}\n" + "1,5,0\n2,3,1\n" * 5)
    assert list(read_source(file, "data").frame) == header.split(",")


def test_a_zip_gives_its_only_table_or_the_named_one(tmp_path, monkeypatch):
    with zipfile.ZipFile(file := tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("in/t.csv", "__MACOSX/in/._t.csv", "README.txt"):
            archive.writestr(name, CSV)
    assert cells(file) == cells(f"{file}#utf-8") == CLEAN
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../de.csv", (GERMAN + "\n" * 2000).encode("cp1252"))
    assert cells(f"{file}#..:de.csv#cp1252") == CLEAN
    with pytest.raises(RulewoodError, match=r"t\.zip#in:t\.csv"):
        cells(file)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2000)
    with pytest.raises(RulewoodError, match="bytes unpacked"):
        cells(f"{file}#..:de.csv")


@pytest.mark.parametrize("name", ["in/t.parquet", "in"])
def test_far_int96_timestamps_keep_their_year(workspace, table, tmp_path, name):
    (tmp_path / "in").mkdir()
    ends = pa.array([datetime(9999, 12, 31) if n % 2 else datetime(1500, 1, 1) for n in range(len(table))])
    rows = pa.table(table).append_column("ends", ends)
    pq.write_table(rows, tmp_path / "in/t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    workspace.add_model("m", tmp_path / name, "churn")
    assert list(workspace.query("SELECT min(year(ends)), max(year(ends)) FROM m__rows").rows[0]) == [
        1500,
        9999,
    ]


@pytest.mark.parametrize("units", ["kg,[EUR],", "-,$,"])
def test_units_and_a_repeated_header_are_no_rows(tmp_path, units):
    header, rows = "mass,cost,y\n", "1,2,a\n3,4,b\n" * 4
    source = read_source(saved(tmp_path, "t.csv", f"{header}{units}\n{rows}{header}{rows}"), "data")
    assert list(source.frame["mass"]) == ["1", "3"] * 8
    assert len(source.notes) == 2
    assert len(read_source(saved(tmp_path, "t.csv", f"{header}low,low,a\n{rows * 2}"), "data").frame) == 17


def test_a_real_last_row_stays(tmp_path):
    assert cells(saved(tmp_path, "t.csv", "firm,n,y\nShell,1,a\nTotal,1,b\n"))["firm"] == ["Shell", "Total"]


def test_the_user_chooses_a_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "b.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame({"note": ["see Data"]}).to_excel(book, sheet_name="Notes")
        pd.DataFrame(CLEAN).to_excel(book, sheet_name="Data #2", index=False, startrow=3, startcol=1)
        book.sheets["Data #2"].write("A1", "Title")
        pd.DataFrame({"a": ["21.047", "5"], "y": ["0,5", "1"]}).to_excel(book, sheet_name="Text", index=False)
    assert cells(tmp_path / "b.xlsx#data #2") == CLEAN
    for part, cause in {
        "": "sheets 'Notes', 'Data #2'",
        "#Nots": "mean 'Notes'",
        "#Text": "'21.047'",
    }.items():
        with pytest.raises(RulewoodError, match=cause):
            cells(tmp_path / f"b.xlsx{part}")


def test_a_database_gives_its_tables_and_no_other_file(tmp_path):
    other, file = saved(tmp_path, "other.csv", CSV), tmp_path / "it's.duckdb"
    with duckdb.connect(file) as connection:
        connection.from_df(pd.DataFrame(CLEAN)).create("t")
        connection.execute(
            f"CREATE SCHEMA s; CREATE VIEW s.v AS FROM main.t; CREATE VIEW leak AS FROM '{other}'"
        )
    before = file.read_bytes()
    assert cells(f"{file}#t") == cells(f"{file}#s.v") == CLEAN
    for part, cause in {"": "tables 'leak', 't', 's.v'", "#leak": "disabled"}.items():
        with pytest.raises(RulewoodError, match=cause):
            cells(f"{file}{part}")
    assert file.read_bytes() == before


def test_a_part_does_not_lead_out_of_the_data_folder(tmp_path):
    (inside := tmp_path / "data").mkdir()
    (inside / "out.csv").symlink_to(saved(tmp_path, "secret.csv", CSV))
    (inside / "out.csv#utf-8").write_text(CSV)
    (inside / "link.csv").symlink_to(inside / "out.csv#utf-8")
    folders = DataFolders([inside])
    assert folders.resolve_table(saved(inside, "a.xlsx#One", "").name) == inside / "a.xlsx#One"
    for name in ("../secret.csv#utf-8", "out.csv#utf-8", "link.csv"):
        with pytest.raises(RulewoodError, match=r"outside|Rename"):
            folders.resolve_table(name)


@pytest.mark.parametrize("pad", ["", " "])
def test_labels_take_the_models_spelling_and_unseen_ones_are_counted(workspace, table, tmp_path, pad):
    table = table.assign(plan=pad + table["plan"], churn=pad + table["churn"])
    model, untidy = fit_lightgbm(table), table.copy()
    untidy.loc[::3, "plan"] = untidy["plan"].str.upper() + " "
    untidy.loc[::5, "churn"] = untidy["churn"].str.lower()
    table.loc[:1, "plan"] = untidy.loc[:1, "plan"] = "weekly"
    untidy.rename(columns=str.title).to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    added = workspace.add_model("m", tmp_path / "t.csv", "churn", model=model)
    assert "2 rows have a label in 'Plan' that the model never saw: 'weekly'" in added.model_dump_json()
    workspace.score_data("m", tmp_path / "t.csv", "again")
    stored = pd.DataFrame(
        read(workspace, "SELECT plan AS plan, charge AS charge, _label FROM m__rows ORDER BY row_id")
    )
    expected = pd.concat([table[["plan", "charge", "churn"]]] * 2, ignore_index=True)
    pd.testing.assert_frame_equal(stored, expected.rename(columns={"churn": "_label"}))

    table.assign(tenure=table["tenure"].astype(str) + "%").to_csv(tmp_path / "p.csv", index=False)
    with pytest.raises(RulewoodError, match=r"as 12 or as 0\.12"):
        workspace.add_model("p", tmp_path / "p.csv", "churn", model=model)
    with pytest.raises(RulewoodError, match=r"as 12 or as 0\.12"):
        workspace.score_data("m", tmp_path / "p.csv", "percent")


def test_spellings_that_a_model_keeps_apart_stay_apart_with_a_note(table, tmp_path):
    table["plan"] = table["plan"].replace({"yearly": "Monthly"})
    table.to_csv(tmp_path / "t.csv", index=False)
    intake = take_in(AddModelSpec(tmp_path / "t.csv", "churn", model=fit_lightgbm(table)))
    assert list(intake.frame["plan"]) == list(table["plan"])
    assert "'Monthly', 'monthly' are different labels" in intake.notes[0]


@pytest.mark.parametrize(
    "limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS", "MAX_CELL_BYTES", "MAX_FILE_BYTES"]
)
def test_each_limit_holds_for_text_and_parquet(tmp_path, monkeypatch, limit):
    pd.DataFrame(CLEAN).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, limit, 2)
    for file in (tmp_path / "t.parquet", saved(tmp_path, "t.csv", CSV)):
        with pytest.raises(RulewoodError, match="limit of 2 "):
            read_source(file, "data")


CAPPED = """
import resource, sys
from rulewood_sql.sources.files.reading import RulewoodError, read_source
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for file in sys.argv[1:]:
    try:
        read_source(file, "data")
    except RulewoodError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
def test_huge_tables_are_refused_under_a_memory_cap(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    saved(tmp_path, "rows.csv.gz", gzip.compress(b"a,y\n") + gzip.compress(b"1,2\n" * 10**6) * 500)
    saved(tmp_path, "line.csv.gz", gzip.compress(b"x" * 10**7) * 300)
    saved(tmp_path, "wide.csv", "a," * 10**6)
    with pd.ExcelWriter(tmp_path / "far.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame(CLEAN).to_excel(book)
        book.sheets["Sheet1"].write("XFD1048576", "stray")
    with duckdb.connect(tmp_path / "view.duckdb") as connection:
        connection.execute("CREATE VIEW v AS FROM range(1000000000000)")
    causes = {"big.csv": "bytes.", "rows.csv.gz": "rows.", "line.csv.gz": "one line", "wide.csv": "columns."}
    causes |= {"far.xlsx": "XFD1048576", "view.duckdb": "rows."}
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *causes], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for message, cause in zip(done.stdout.splitlines(), causes.values(), strict=True):
        assert "past the limit" in message
        assert cause in message


def test_parquet_columns_whose_names_overlap_keep_their_own_cells(tmp_path):
    cells = [[1, 2], [{"b": 3}, {"b": 4}], ["x", None], [5.0, 6.0]]
    table = pa.table(cells, names=["a.b", "a", "twice", "twice"])
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=1)
    assert read_parquet(tmp_path / "t.parquet").equals(table)
