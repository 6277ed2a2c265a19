"""Holds the source to the shapes in its annotations, at each call that a test makes.

Importing this module turns the checks on, so it comes before the library.
"""

import functools
import inspect
import typing

import jaxtyping

PACKAGES = (
    *("nn", "decoding", "docids", "models", "methods"),
    *("app.pag", "app.retired", "app.search", "app.training.step"),
)


def checked(function):
    """Checks arrays alone. A general type checker cannot wrap a method that returns `Self`."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            check(name, value, signature.parameters[name].annotation)
        check("the result", result := function(*args, **kwargs), signature.return_annotation)
        return result

    return call


def check(name, value, annotation):
    if typing.get_origin(annotation) is tuple:
        for item, hint in zip(value, typing.get_args(annotation), strict=False):
            check(name, item, hint)
    elif isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray):
        # JAX takes NumPy's arrays wherever it takes its own.
        of_any_library = annotation.dtype[typing.Any, annotation.dim_str]
        if not isinstance(value, of_any_library):
            raise TypeError(f"{name} is not {annotation}")


jaxtyping.install_import_hook([f"dsi_t5x.{name}" for name in PACKAGES], f"{__name__}.checked")
