"""Tables become the same encoded rows, whatever their container, order or partition."""

import datetime
import decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import anovalit as al
from anovalit.bases.registry import get_basis
from anovalit.inputs.axes import Axis
from anovalit.inputs.queries import map_rows
from anovalit.inputs.rows import SAMPLE_ROWS
from anovalit.inputs.training import read_training


def column_of(values, **settings):
    return read_training(pd.DataFrame({"x": values}), np.arange(len(values)), **settings).columns[0]


def assert_same_rows(one, other):
    for field in "values", "y", "w", "keys", "offset", "groups":
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field))


DAYS = ["1970-01-02", None, "1970-01-03"]


@pytest.mark.parametrize(
    ("values", "kind", "encoded"),
    [
        (pd.array([2, None, 3], "Int64"), "number", [2, np.nan, 3]),
        (pd.array([2, None, 3], "float32[pyarrow]"), "number", [2, np.nan, 3]),
        ([decimal.Decimal("1.5"), None, decimal.Decimal(3)], "number", [1.5, np.nan, 3]),
        (["1.5 ", " ", "-3e2"], "number", [1.5, np.nan, -300]),
        (pd.to_timedelta(["1min", None, "2s"]), "number", [60, np.nan, 2]),
        (pd.to_datetime(DAYS), "datetime", [86400, np.nan, 172800]),
        (pd.to_datetime(DAYS).tz_localize("Etc/GMT-1"), "datetime", [82800, np.nan, 169200]),
        (pd.array(pd.to_datetime(DAYS), "date32[pyarrow]"), "datetime", [86400, np.nan, 172800]),
        ([datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 3)], "datetime", [86400, np.nan, 172800]),
        (pd.PeriodIndex(DAYS, freq="D"), "datetime", [86400, np.nan, 172800]),
        ([datetime.time(0, 1), None, datetime.time(1)], "number", [60, np.nan, 3600]),
        (DAYS, "datetime", [86400, np.nan, 172800]),
        (pd.array([True, None, False, True], "boolean"), "category", [1, np.nan, 0, 1]),
        (pd.Categorical([3, 2, None, 3], [3, 7, 2]), "category", [1, 0, np.nan, 1]),
        (pd.Categorical(["10", "9", "10"]), "category", [0, 1, 0]),
        (["b", "a", "", "b"], "category", [1, 0, np.nan, 1]),
        ([True, False], "category", [1, 0]),
        (["a", "b"], "category", [0, 1]),
        (["5 kg", "10 kg"], "category", [1, 0]),
    ],
)
def test_each_storage_type_is_encoded(values, kind, encoded):
    column = column_of(values)
    assert column.kind == kind
    np.testing.assert_array_equal(column.encode(values), encoded)


@pytest.mark.parametrize(
    ("values", "culprit"),
    [
        (["1,5", "2,5", "3"], "1,5"),
        (["1.5", "n/a", "2"], "n/a"),
        ([1.5, "n/a", 2], "n/a"),
        (["n/a"] * 9 + ["1", "2"], "n/a"),
        (["n/a", "1"] * 5, "n/a"),
        (["1,200.50", "13"], "1,200.50"),
        (["5%", "7%"], "5%"),
        ([",5", ",25"], ",5"),
        (["(1.5)", "2.5"], r"\(1.5\)"),
        (["12,34,567", "5"], "12,34,567"),
        (["1\N{NO-BREAK SPACE}200", "3\N{NO-BREAK SPACE}400"], "1.*200"),
        ([f"{k / 4} kg" for k in range(60)], "0.0 kg"),
        (pd.date_range("2020", periods=12).strftime("%d/%m/%Y"), "02/01/2020"),
        (["29.10.2024 08:00 CET", "30.10.2024 08:00 CET"], "29.10.2024 08:00 CET"),
        (["29/10/2024", "10/30/2024"], "10/30/2024"),
        (["29-Oct-45", "30-Oct-62"], "29-Oct-45"),
        (["2020-01-01", "2020-01-02", "soon"], "soon"),
    ],
)
def test_text_that_is_nearly_numbers_is_refused(values, culprit):
    with pytest.raises(ValueError, match=f"Column 'x' .* '{culprit}'"):
        column_of(values)


@pytest.mark.parametrize(
    ("x", "y", "classify", "message"),
    [
        ([1, 2, 3], ["a", "b", np.nan], True, "y is NaN"),
        ([1, 2, 3], ["a", "b", 1], True, "mixes text and numbers"),
        ([1, 2, 3], ["a", "b", "c"], False, "use ANOVAClassifier"),
        ([1, 2, 3], [1, 2, 1e200], False, "Change its unit"),
        ([1, 2, 3], [0, 0, 1e-200], False, "Change its unit"),
        ([1, 2, -1.7e308], [1, 2, 3], False, "Column 'x' exceeds"),
    ],
)
def test_what_cannot_be_fitted_is_named(x, y, classify, message):
    with pytest.raises(ValueError, match=message):
        read_training({"x": x}, y, classify=classify)


def encoded(values, column):
    return map_rows(np.asarray, pd.DataFrame({"x": values}), [column])[:, 0]


@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%d-%m-%Y", "%Y/%m/%d", "%d-%b-%y"),
        *("%d %B %Y", "%b %d, %Y", "%a, %d %b %Y %H:%M:%S GMT", "%d%b%Y", "%Y-%m-%d %H:%M:%S UTC"),
        *("%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M", "%Y-%m-%dT%H:%M:%S.%f+0530", "%Y-%m-%d %H:%M-03:00"),
    ],
)
@pytest.mark.parametrize("rows", [4, 300])
def test_dates_are_read_as_people_write_them(form, rows):
    texts = pd.date_range("2024-02-11", periods=rows, freq="25h1min1s").strftime(form)
    zoned = form.replace("+0530", "%z").replace("-03:00", "%z")
    expected = (pd.to_datetime(texts, format=zoned, utc=True) - pd.Timestamp(0, tz="UTC")).total_seconds()
    column = column_of(texts)
    assert column.kind == "datetime"
    np.testing.assert_array_equal(encoded(texts, column), expected)
    assert encoded(texts[:1], column) == expected[0]  # alone, this one could be in November


def test_the_last_day_of_all_is_a_date():
    days = [*pd.date_range("2024", periods=99).strftime("%Y-%m-%d"), "9999-12-31"]
    model = al.ANOVARegressor().fit({"x": days}, np.r_[:99, 99] / 99)
    assert model.columns_[0].kind == "datetime" and model.predict({"x": days})[-1] > 0.9


@pytest.mark.parametrize(
    "codes", [["007", "07", "7"], [str(2**53 + k) for k in range(3)], ["01", "02", "10"]]
)
def test_codes_made_of_digits_are_levels(codes):
    column = column_of(codes * 5)
    assert column.levels == tuple(codes) and encoded(codes, column).tolist() == [0, 1, 2]


NAIVE = pd.date_range("2024", periods=3)
ZONED, WAITS = NAIVE.tz_localize("Asia/Tokyo"), pd.to_timedelta([1, 2, 3], "min")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ZONED, NAIVE),
        (ZONED.astype(str), NAIVE.astype(str)),
        (pd.array(ZONED, "timestamp[us, tz=Asia/Tokyo][pyarrow]"), pd.array(NAIVE, "timestamp[us][pyarrow]")),
        (pd.Series(list(ZONED), dtype=object), NAIVE.date),
        ([1.0, 2, 3], WAITS),
        (["1", "2", "3"], pd.Series(WAITS.to_pytimedelta(), dtype=object)),
    ],
)
def test_new_rows_in_another_unit_are_refused(one, other):
    for fitted, new in (one, other), (other, one):
        column = column_of(fitted)
        assert len(encoded(fitted, column)) == 3 and np.isnan(encoded([np.nan], column))
        with pytest.raises(ValueError, match="Column 'x' holds .*, but the model was fitted on"):
            encoded(new, column)


def test_another_zone_is_the_same_moment():
    column = column_of(ZONED)
    np.testing.assert_array_equal(encoded(ZONED.tz_convert("UTC"), column), encoded(ZONED, column))


@pytest.mark.parametrize(
    ("fitted", "new"),
    [([1, 2], "2.0"), ([1, 2], 2.0), (["1", "2"], "2.00"), (["1.0", "2.0"], 2), ([1.5, 2.5], "2.50")]
    + [([False, True], "TRUE")],
)
def test_a_level_is_known_in_another_spelling(fitted, new):
    assert encoded([new], column_of(pd.Categorical(fitted))) == 1


@pytest.mark.parametrize(
    "distribution",
    [stats.poisson(3, loc=0.1), stats.binom(9, 0.4, 0.7), stats.geom(p=0.4, loc=-0.3)]
    + [stats.rv_discrete(values=([0.2, 0.7, 4], [0.2, 0.3, 0.5]))(loc=0.1)],
)
def test_a_shifted_discrete_distribution_loses_no_value(distribution):
    column = column_of(distribution.ppf([0.1, 0.5, 0.9]), distributions=distribution)
    points, masses = column.marginal.points, column.marginal.masses
    assert masses @ points == pytest.approx(distribution.mean(), abs=1e-9)
    nodes = Axis.named(column, get_basis("cos")).nodes(points.round(9))
    np.testing.assert_allclose(nodes, np.cumsum(masses) - masses / 2, atol=1e-9)


def test_levels_are_limited(monkeypatch):
    labels = [f"L{level}" for level in np.random.default_rng(0).integers(1000, size=30_000)]
    assert len(column_of(labels).levels) == 1000
    monkeypatch.setattr("anovalit.inputs.kinds.MAX_LEVELS", 500)
    column = column_of(labels)
    assert column.pooled and len(column.levels) == 500
    assert column.marginal.masses.sum() == pytest.approx(1)


def test_weighted_levels_are_counted_beyond_the_sample(monkeypatch):
    for module in "rows", "training":
        monkeypatch.setattr(f"anovalit.inputs.{module}.SAMPLE_ROWS", 100)
    X = pd.DataFrame({"store": [f"S{row % 200}" for row in range(1200)] + ["heavy"]})
    (column,) = read_training(X, np.arange(1201.0), np.r_[np.ones(1200), 9]).columns
    assert len(column.levels) == 201 and "heavy" not in column.levels


def test_containers_give_the_same_rows():
    rng = np.random.default_rng(0)
    data = {"a": rng.normal(size=50).tolist(), "b": rng.choice(["u", "v"], 50).tolist()}
    y = rng.normal(size=50)
    expected = read_training(pd.DataFrame(data), y).sample
    for X in pl.DataFrame(data), list(zip(*data.values())), pd.DataFrame(data).to_numpy():
        assert_same_rows(read_training(X, pl.Series(y)).sample, expected)


def test_other_tables_keep_their_names():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3, 4]})
    wrapped = [nw.from_native(X) for X in (frame, pl.from_pandas(frame), pa.table(frame))]
    for X in pa.Table.from_pandas(frame), np.asarray(frame.to_records(index=False)), *wrapped:
        assert [column.name for column in read_training(X, [0, 1]).columns] == ["a", "b"]


@pytest.mark.parametrize("classify", [False, True])
def test_masked_targets_are_missing(classify):
    with pytest.raises(ValueError, match="y is NaN or infinite in 1 row.*first in row 2"):
        read_training([[1], [2], [3]], np.ma.masked_equal([0, 1, -999], -999), classify=classify)


def test_a_large_sample_ignores_order_and_counts_repeats():
    rng = np.random.default_rng(0)
    n = SAMPLE_ROWS + 20_000
    X, y, w = rng.normal(size=(n, 2)), rng.normal(size=n), rng.integers(1, 3, n)
    weighted = read_training(X, y, w)
    rows = rng.permutation(np.repeat(np.arange(n), w))
    repeated = read_training(X[rows][:, ::-1], y[rows])
    assert not weighted.complete and len(weighted.sample) == SAMPLE_ROWS
    np.testing.assert_array_equal(weighted.sample.values, repeated.sample.values[:, ::-1])
    np.testing.assert_array_equal(weighted.sample.w, repeated.sample.w)
    assert weighted.blocks.sum(lambda block: block.w.sum()) == pytest.approx(weighted.total_weight)
    assert weighted.total_weight == pytest.approx(weighted.worth * w.sum())
    assert weighted.total_weight == pytest.approx(n, rel=0.01)  # the repeats are copies
    for column, values in zip(weighted.columns, X.T):
        margins = (column.marginal.points[[0, -1]] - [values.min(), values.max()]) * [-1, 1]
        assert (margins > 0).all() and (margins < 0.05).all()  # the range of all rows, rounded outwards


def test_keys_of_a_factorial_design_are_distinct():
    X = np.indices((2,) * 6).reshape(6, -1).T
    sample = read_training(X, X.sum(axis=1)).sample
    assert len(sample) == 64
    assert len(set(sample.keys)) == 64


def test_faults_are_counted_across_blocks():
    X = np.zeros((3 * SAMPLE_ROWS, 1))
    X[[200_000, 300_000]] = np.inf
    with pytest.raises(ValueError, match=r"X is infinite in 2 row\(s\), first in row 200000"):
        read_training(X, np.zeros(len(X)))


@pytest.mark.parametrize("basis", ["cos", "per", "cheb", "std", "legendre", "hermite"])
@pytest.mark.parametrize(
    "distribution",
    [stats.uniform(-3, 7), stats.norm(5, 2), stats.lognorm(0.7), stats.arcsine(1, 2)],
    ids=lambda frozen: frozen.dist.name,
)
def test_a_declared_input_follows_the_measure(basis, distribution):
    shares = np.linspace(0.001, 0.999, 21)
    axis = Axis.named(column_of(distribution.ppf(shares), distributions=distribution), get_basis(basis))
    assert axis.exact
    np.testing.assert_allclose(
        axis.nodes(distribution.ppf(shares)), axis.basis.measure.ppf(shares), atol=1e-9
    )


@pytest.mark.parametrize(("basis", "N"), [("cos", 200), ("legendre", 40), ("hermite", 20)])
def test_a_declared_marginal_integrates_the_basis(basis, N):
    basis = get_basis(basis)
    column = column_of([0.1, 0.2], distributions=basis.measure)
    np.testing.assert_allclose(Axis.identity(column, basis).moments(N)[1], np.eye(N), atol=1e-10)


def test_exact_moments_with_missing_values_agree_with_quadrature():
    column = column_of([0.1, None, 0.7, 0.9], distributions=stats.uniform())
    axis = Axis.named(column, get_basis("cos"))
    np.testing.assert_allclose(axis.moments(6)[1], axis.moments(6, column.marginal)[1], atol=1e-12)


def test_an_end_of_the_support_in_single_precision_is_inside():
    column = column_of(np.float32([-np.pi, np.pi]), distributions=stats.uniform(-np.pi, 2 * np.pi))
    assert Axis.named(column, get_basis("cos")).nodes(np.array(column.bounds)).tolist() == [0, 1]
