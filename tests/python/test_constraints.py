import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, sample
from steppe import mcmc

LOW = np.array([-1.0, 0.5, 2.0])


def everything(x):
    return xp.ravel(x)


def all_but_last(x):
    return xp.ravel(x[..., :-1])


def triangle(gap):
    return lambda x: xp.ravel(x[..., *np.tril_indices(x.shape[-1], -gap)])


def is_factor(x):
    return np.all(np.triu(x, 1) == 0) and np.all(np.diagonal(x, 0, -2, -1) > 0)


# The constraint, the free values' shape, the elements that determine a value, and the set's rule.
CASES = [
    (mcmc.positive(), (), everything, lambda x: x > 0),
    (mcmc.greater_than(LOW), (2, 3), everything, lambda x: x > LOW),
    (mcmc.less_than(-2), (3,), everything, lambda x: x < -2),
    (mcmc.interval(LOW, 2.5), (2, 3), everything, lambda x: (x > LOW) & (x < 2.5)),
    (mcmc.interval(3, np.inf), (2,), everything, lambda x: x > 3),
    (mcmc.interval(-np.inf, -3), (2,), everything, lambda x: x < -3),
    (mcmc.affine(1, LOW), (2, 3), everything, np.isfinite),
    (mcmc.simplex(), (2, 3), all_but_last, lambda x: np.allclose(x.sum(-1), 1) & (x > 0)),
    (mcmc.sum_to_zero(), (2, 3), all_but_last, lambda x: np.allclose(x.sum(-1), 0)),
    (mcmc.ordered(), (2, 4), everything, lambda x: np.diff(x) > 0),
    (mcmc.positive_ordered(), (2, 3), everything, lambda x: np.diff(x, prepend=0) > 0),
    (
        mcmc.correlation_cholesky(),
        (2, 6),
        triangle(1),
        lambda x: is_factor(x) and np.allclose((x**2).sum(-1), 1),
    ),
    (mcmc.covariance_cholesky(), (2, 6), triangle(0), is_factor),
]


@pytest.mark.parametrize(
    ("constraint", "shape", "coordinates", "holds"), CASES, ids=[case[0].name for case in CASES]
)
def test_maps_onto_its_set_with_the_jacobian_of_autodiff(constraint, shape, coordinates, holds):
    free = sample(*shape)
    value, log_jacobian = constraint.constrain(free)
    assert np.all(holds(value.numpy()))
    np.testing.assert_allclose(constraint.unconstrain(value), free, atol=1e-12)

    slope = steppe.grad(lambda y, row: xp.sum(coordinates(constraint.constrain(y)[0]) * row))
    jacobian = [np.ravel(slope(free, row)) for row in np.eye(free.size)]
    assert log_jacobian.shape == ()
    np.testing.assert_allclose(log_jacobian, np.linalg.slogdet(jacobian)[1], atol=1e-12)
    assert_gradients(lambda y: constraint.constrain(y)[1], free)
    assert_gradients(lambda y: xp.add(*constraint.constrain(y)), np.zeros(shape))
    assert {part.dtype.name for part in constraint.constrain(free.astype("float32"))} == {"float32"}


def test_gradients_flow_into_bounds():
    def both(free, low, high):
        return xp.add(*mcmc.interval(low, high).constrain(free))

    assert_gradients(both, sample(2, 3), LOW, np.array(4.0))


def test_far_tails_keep_their_digits():
    value, log_jacobian = mcmc.interval(-1, 0).constrain(np.array([100.0, 900.0, -900.0]))
    np.testing.assert_allclose(value, [-np.exp(-100), 0, -1], rtol=1e-14)
    assert float(log_jacobian) == -1900
    for constraint in (mcmc.simplex(), mcmc.correlation_cholesky(), mcmc.interval(0, 1)):
        free = np.array([900.0, -900.0, 3.0])
        total, slope = steppe.value_and_grad(lambda y, c=constraint: c.constrain(y)[1])(free)
        assert np.isfinite(float(total)) and np.isfinite(slope.numpy()).all()
    first_is_large = np.array([1000.0, 0.0])
    slope = steppe.grad(lambda y: mcmc.ordered().constrain(y)[0].sum())(first_is_large)
    assert slope.tolist() == [2, 1]
    free = np.array([25.0, -20.0, 30.0])
    factors = mcmc.correlation_cholesky()
    np.testing.assert_allclose(factors.unconstrain(factors.constrain(free)[0]), free)


@pytest.mark.parametrize(
    ("constraint", "value"),
    [
        (mcmc.positive(), 0.0),
        (mcmc.interval(0, 1), 1.5),
        (mcmc.simplex(), [0.5, 0.6]),
        (mcmc.simplex(), [1.5, -0.5]),
        (mcmc.sum_to_zero(), [1.0, 1.0]),
        (mcmc.ordered(), [1.0, 1.0]),
        (mcmc.positive_ordered(), [-1.0, 1.0]),
        (mcmc.correlation_cholesky(), [[1.0, 0.0], [0.5, 1.0]]),
        (mcmc.correlation_cholesky(), [[1.0, 0.0], [0.6, -0.8]]),
        (mcmc.covariance_cholesky(), [[1.0, 0.5], [0.5, 1.0]]),
    ],
)
def test_a_value_outside_has_no_finite_free_value(constraint, value):
    assert not np.isfinite(constraint.unconstrain(np.array(value)).numpy()).all()


def test_sets_of_one_point_have_no_free_values():
    for constraint, value in [(mcmc.simplex(), [1.0]), (mcmc.correlation_cholesky(), [[1.0]])]:
        free = constraint.unconstrain(np.array(value))
        assert free.shape == (0,)
        assert [part.tolist() for part in constraint.constrain(free)] == [value, 0]


def test_errors_name_the_constraint():
    with pytest.raises(ValueError, match="interval: low must be below high, but they are 2 and 1"):
        mcmc.interval(2, 1)
    with pytest.raises(ValueError, match=r"greater_than: .* \(3,\) does not broadcast"):
        mcmc.greater_than(LOW).unconstrain(4.0)
    with pytest.raises(ValueError, match="simplex: the parameter must have a last axis"):
        mcmc.simplex().unconstrain(1.0)
    with pytest.raises(ValueError, match="correlation_cholesky: .* square matrices"):
        mcmc.correlation_cholesky().unconstrain(np.ones((2, 3)))
    with pytest.raises(ValueError, match="covariance_cholesky: 4 free values do not fill"):
        mcmc.covariance_cholesky().constrain(np.ones(4))
