import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxtests as jt
from tests.regression.data import loans

LOANS = loans(120)[["bad", "x", "grade"]].round(3)
LOANS["loan amount"] = np.arange(120) * 37 % 101 * 50 + 500
LOANS["région"] = np.resize(["Île", "Süd", "東"], 120)
LOANS["owner"] = LOANS.index % 5 < 2
LOANS.loc[[3, 9], "x"] = np.nan
EXPECTED = jt.glm("bad ~ .", LOANS).params
CLEAN = LOANS.to_csv(index=False)
GERMAN = LOANS.to_csv(index=False, sep=";", decimal=",")
GROUPED = LOANS.assign(**{"loan amount": LOANS["loan amount"].map("{:,}".format)})
POINTED = GROUPED.replace(",", ".", regex=True).to_csv(index=False, sep=";", decimal=",")


@pytest.fixture
def run(tmp_path, command):
    """Run the command in a folder where `data.csv` holds `text`."""

    def invoke(*arguments, text=CLEAN):
        (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return command(*arguments)

    return invoke


def params(run, *options, file="data.csv", text=CLEAN):
    status, printed = run("glm", file, "--target", "bad", "--json", *options, text=text)
    assert status == 0, printed
    return json.loads(printed)["params"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, []),
        (CLEAN.encode("utf-8-sig"), []),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (CLEAN.replace("\n", "\r\n\r\n"), []),
        ("\n,,,,,\n" + CLEAN + ",,,,,\n  \n", []),
        (CLEAN.replace(",", " , ").replace("True", "TRUE"), []),
        (CLEAN.replace("\n", ",,\n"), []),
        (CLEAN.replace("é", "e\u0301").replace("ü", "u\u0308", 9), []),
        (CLEAN.replace(",-", ",\u2212"), []),
        (LOANS.to_csv(), []),
        (LOANS.to_csv(index=False, na_rep="NA", quoting=1), []),
        (LOANS.to_csv(index=False, na_rep="-999.0"), ["--missing", "-998,-999"]),
        (LOANS.to_csv(index=False, na_rep="0"), ["--missing", "x=0"]),
        (LOANS.to_csv(index=False, sep="\t"), ["--decimal", "."]),
        (GERMAN, ["--decimal", ","]),
        (POINTED, ["--decimal", ",", "--thousands", "."]),
        (GROUPED.to_csv(index=False), ["--thousands", ","]),
        ("sep=:\r\n" + LOANS.to_csv(index=False, sep=":"), ["--decimal", "."]),
        ("Loans, by month\n\n" + CLEAN, ["--skip", "1"]),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_files_as_people_save_them(run, text, options):
    assert params(run, *options, text=text) == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (GERMAN, [], "line 2 has '0,126'. For decimal commas pass --decimal ','"),
        (POINTED, [], "where the point could separate thousands"),
        (POINTED, ["--decimal", ","], "--thousands"),
        (GROUPED.to_csv(index=False), [], "Pass --thousands ','"),
        (
            LOANS.to_csv(index=False, na_rep="?"),
            [],
            "line 5 has '?'. If that marks a missing value",
        ),
        (
            LOANS.assign(x=LOANS.x.map("{:.1%}".format, na_action="ignore")).to_csv(),
            [],
            "percent signs",
        ),
        ("Loan book\n" + CLEAN, [], "--skip"),
        ("Loan book,,,,,\n" + CLEAN, [], "--skip"),
        (CLEAN + "Total,1,,,,\n", [], "line 122 of data.csv is a row of totals"),
        (CLEAN + "1,2\n", [], "line 122 of data.csv has 2 fields"),
        (CLEAN.replace("東", "Ost").encode("cp1252"), [], "--encoding"),
        (CLEAN.replace("grade", "x"), [], "names two columns x"),
        ("", [], "empty"),
        (
            LOANS.assign(remarks=pd.Series(["late", "ok"] * 20)).to_csv(),
            [],
            "would drop 82 of 120 rows for missing values in remarks (80), x (2)",
        ),
        (CLEAN.splitlines()[0], [], "no rows"),
        (CLEAN, ["--exclude", "grde"], "Did you mean 'grade'"),
        (CLEAN, ["--categorical", "x"], "identifier"),
        (LOANS.assign(bad=LOANS.bad + 1).to_csv(), [], "as in --event 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(run, text, options, message):
    status, printed = run("glm", "data.csv", "--target", "bad", *options, text=text)
    assert status == 2
    assert message in printed


def test_parquet_and_workbooks(run):
    LOANS.to_parquet("data.parquet")
    with pd.ExcelWriter("data.xlsx") as book:
        LOANS[:2].to_excel(book, sheet_name="notes")
        LOANS.to_excel(book, sheet_name="loans", index=False, startrow=2, startcol=1)
    assert params(run, file="data.parquet") == pytest.approx(EXPECTED)
    assert params(run, "--sheet", "loans", file="data.xlsx") == pytest.approx(EXPECTED)
    assert "several sheets (notes, loans)" in run("glm", "data.xlsx", "bad ~ x")[1]


def test_model_options(run):
    frame = LOANS[["x", "grade"]].assign(
        bad=np.where(LOANS.bad, "yes", "no"), n=LOANS.index % 3 + 1, code=LOANS.index % 4 * 5
    )
    options = [
        "--event",
        "yes",
        "--freq-weights",
        "n",
        "--categorical",
        "code",
        "--exclude",
        "x",
        "--reference",
        "code=10",
        "--link",
        "probit",
    ]
    expected = jt.glm(
        "bad ~ grade + C(code, ref=10)", frame, event="yes", freq_weights="n", link="probit"
    )
    ours = params(run, *options, text=frame.to_csv(index=False))
    assert list(ours)[-3:] == ["code[T.0]", "code[T.5]", "code[T.15]"]
    assert_allclose(list(ours.values()), list(expected.params.values()))


def test_codes_that_are_one_number_stay_two_levels(run):
    text = LOANS[["bad"]].assign(k=np.resize(["1.1", "1.10", "1.2"], 120)).to_csv()
    assert list(params(run, "--categorical", "k", text=text)) == [
        "Intercept",
        "k[T.1.10]",
        "k[T.1.2]",
    ]


def test_tables_and_json_of_a_selection(run):
    expected = jt.stepwise("bad ~ .", LOANS, entry=0.3, stay=0.3, include="loan amount")
    arguments = [
        "stepwise",
        "data.csv",
        "--target",
        "bad",
        "--entry",
        "0.3",
        "--stay",
        "0.3",
        "--include",
        "loan amount",
    ]
    assert run(*arguments) == (0, f"{expected}\n")
    record = json.loads(
        run(*arguments, "--json", "--residuals", "--scorecard")[1], parse_constant=pytest.fail
    )
    assert record["selected"] == expected.selected
    assert_allclose([step["statistic"] for step in record["steps"]], expected.steps.statistic)
    assert record["missing"][0] == {"term": "x", "missing": 2, "alone": 2}
    assert (
        "Tests of each term" in run("glm", "data.csv", "bad ~ `loan amount` + région", "--drop1")[1]
    )


def test_predict_scores_new_rows_and_keeps_text_inert(run):
    training = LOANS.assign(code=np.resize(["01", "A"], 120))
    assert (
        run("glm", "data.csv", "bad ~ x + C(code)", "--save", "fit.json", text=training.to_csv())[0]
        == 0
    )
    new = pd.DataFrame({"id": ["007", "=1+1", "-5"], "x": [0.5, np.nan, -1], "code": "01"})
    fit = jt.glm("bad ~ x + C(code)", training)
    options = ["--keep", "id", "--interval", "confidence", "--scorecard"]
    printed = run("predict", "fit.json", "data.csv", *options, text=new.to_csv())[1]
    results = pd.read_csv(io.StringIO(printed), dtype={"id": str})
    assert list(results.id) == ["007", "'=1+1", "-5"]
    assert_allclose(
        results.iloc[:, 1:],
        np.c_[fit.predict(new, interval="confidence"), fit.scorecard().score(new)],
    )
    run("predict", "fit.json", "data.csv", "--out", "scores.parquet", text=new.to_csv())
    assert_allclose(pd.read_parquet("scores.parquet").prediction, results.prediction)
    assert (
        "C(code) has the level 'B' in line 2"
        in run("predict", "fit.json", "data.csv", text="x,code\n1,B")[1]
    )


def test_no_file_is_replaced_unasked(run, tmp_path):
    (tmp_path / "fit.json").write_text("mine")
    assert "--overwrite" in run("glm", "data.csv", "bad ~ x", "--save", "fit.json")[1]
    assert (tmp_path / "fit.json").read_text() == "mine"
    assert (
        "is an input" in run("glm", "data.csv", "bad ~ x", "--save", "data.csv", "--overwrite")[1]
    )
    assert run("glm", "data.csv", "bad ~ x", "--save", "fit.json", "--overwrite")[0] == 0


def test_a_column_name_is_never_read_as_a_formula(run, tmp_path):
    name = "` + open('written', 'w') + `\x1b[2J"
    text = LOANS.rename(columns={"x": name}).to_csv(index=False)
    assert params(run, text=text)[name] == pytest.approx(EXPECTED["x"])
    assert "\x1b" not in run("glm", "data.csv", "--target", "bad", text=text)[1]
    assert not (tmp_path / "written").exists()


def test_predict_names_the_columns_that_it_lacks(run):
    run("glm", "data.csv", "bad ~ x + np.log(`loan amount`) + grade", "--save", "fit.json")
    status, printed = run("predict", "fit.json", "data.csv", text=LOANS[["x", "bad"]].to_csv())
    assert status == 2
    assert "lacks: loan amount, grade. Its columns are x, bad." in printed


def test_predict_does_not_score_the_fits_codes_for_missing(run):
    options = ["--decimal", ",", "--missing", "-9,5", "--missing", "loan amount=0"]
    formula, new = "bad ~ x + `loan amount` + owner", "x,loan amount,owner\n"
    assert run("glm", "data.csv", formula, "--save", "fit.json", *options, text=GERMAN)[0] == 0
    new += "-9.5,900,true\n1,0,true\n0,900,false\n"
    printed = run("predict", "fit.json", "data.csv", text=new)[1]
    expected = jt.glm(formula, LOANS).predict(pd.read_csv(io.StringIO(new)))[2]
    assert_allclose(pd.read_csv(io.StringIO(printed)).prediction, [np.nan, np.nan, expected])
