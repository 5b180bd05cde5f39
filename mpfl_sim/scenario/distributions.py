"""Random values for a player's keys: drawn once for each player, or afresh for each use."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, SkipValidation, model_validator

from mpfl_sim.base.errors import InputError, at_key
from mpfl_sim.spec import Family, NonNegative, is_list, one_or_list

# Read by `Distribution.read`, in the unit of the key that the distribution stands for.
_MEASURED = SkipValidation()
Measured = Annotated[float, _MEASURED]
_TYPICAL_OF = 10_001  # draws


class Distribution(Family):
    tag: ClassVar[str] = "distribution"

    per: Literal["player", "use"] = "player"

    @classmethod
    def read(cls, table: Mapping[str, Any], read_value: Callable[[Any], float]) -> "Distribution":
        def read_finite(given: Any) -> float:
            if np.isinf(value := read_value(given)):
                raise InputError("a distribution needs finite values. Give a number and a unit.")
            return value

        kind, values = cls.kind_of(table), dict(table)
        for key, field in kind.model_fields.items():
            if key in values and _MEASURED in field.metadata:
                with at_key(key):
                    many = field.annotation is not float
                    if many and not (is_list(values[key]) and values[key]):
                        raise InputError('this should list one value or more, as in ["3 ms", "4 ms", "19 ms"].')
                    values[key] = (one_or_list(read_finite) if many else read_finite)(values[key])
        return kind.parse(values)

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        raise NotImplementedError

    def typical(self) -> float:
        """The median."""
        return float(np.median(self.sample(np.random.default_rng(0), _TYPICAL_OF)))

    def batches(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield self.sample(rng, 64 if self.per == "use" else 1)


class Uniform(Distribution):
    distribution: Literal["uniform"] = "uniform"
    low: Measured
    high: Measured

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise InputError(f"{self.low} is above high, {self.high}. Swap them.", "low")
        return self

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.uniform(self.low, self.high, size)


class Normal(Distribution):
    """Negative draws are drawn again, so a wide `std` raises the mean."""

    distribution: Literal["normal"] = "normal"
    mean: Measured
    std: Measured

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        values = rng.normal(self.mean, self.std, size)
        return values[values >= 0]


class Lognormal(Distribution):
    """`sigma` is the standard deviation of the logarithm."""

    distribution: Literal["lognormal"] = "lognormal"
    median: Measured
    sigma: Annotated[NonNegative, Field(le=10)]

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self.median * rng.lognormal(0, self.sigma, size)


class Exponential(Distribution):
    distribution: Literal["exponential"] = "exponential"
    mean: Measured

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.exponential(self.mean, size)


class Pareto(Distribution):
    """P(X > x) = (minimum / x)^shape."""

    distribution: Literal["pareto"] = "pareto"
    minimum: Measured
    shape: Annotated[float, Field(strict=True, ge=0.5)]

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self.minimum * (1 + rng.pareto(self.shape, size))


class Empirical(Distribution):
    """One of `values`, each as likely as any other. It stands for measurements."""

    distribution: Literal["empirical"] = "empirical"
    values: Annotated[tuple[float, ...], _MEASURED]

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return np.array([self.values[place] for place in rng.integers(len(self.values), size=size).tolist()], float)

    def typical(self) -> float:
        return float(np.median(self.values))
