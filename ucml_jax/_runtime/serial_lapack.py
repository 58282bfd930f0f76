"""Giving LAPACK one matrix at a time, in a program that would hand it batches.

On a CPU, jaxlib spreads a batch over the thread pool that the program itself runs in, and waits.
Once every thread does so, the process hangs. Our own methods use `_core.linalg`, but a user's may
call `jnp.linalg` on a batch, or on one matrix under a sweep's `vmap`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core
from jax.lax import linalg

# Each takes arrays whose leading axes are the batch, of which the first holds matrices.
_LAPACK = {
    *(linalg.cholesky_p, linalg.eig_p, linalg.eigh_p, linalg.hessenberg_p, linalg.lu_p),
    *(linalg.householder_product_p, linalg.schur_p, linalg.svd_p, linalg.qr_p),
    *(linalg.triangular_solve_p, linalg.tridiagonal_p, linalg.ormqr_p),
}


def call_serially(function: Callable[[], Any]) -> Any:
    """Traces `function()` with a loop in place of each batched call to LAPACK."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    results = core.jaxpr_as_fun(_rewritten(traced, {}))()
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _rewritten(part: Any, done: dict[int, Any]) -> Any:
    """Any part of a program, which stays the same object if it holds no such call."""
    if id(part) in done:
        return done[id(part)]
    if isinstance(part, core.JaxprEqn):
        if part.primitive in _LAPACK and math.prod(_inputs(part)[0].shape[:-2]) > 1:
            return _looped(part)
        old = list(part.params.values())
    elif isinstance(part, core.Jaxpr):
        old = list(part.eqns)
    elif isinstance(part, core.ClosedJaxpr):
        old = [part.jaxpr]
    elif isinstance(part, tuple):  # Such as the branches of a `cond`.
        old = list(part)
    else:
        return part

    new = [_rewritten(each, done) for each in old]
    if all(a is b for a, b in zip(new, old, strict=True)):
        result = part
    elif isinstance(part, core.JaxprEqn):
        result = part.replace(params=dict(zip(part.params, new, strict=True)))
    elif isinstance(part, core.Jaxpr):
        result = part.replace(eqns=new)
    elif isinstance(part, core.ClosedJaxpr):
        result = part.replace(jaxpr=new[0])
    else:
        result = getattr(part, "_make", tuple)(new)
    return done.setdefault(id(part), result)


def _inputs(call: core.JaxprEqn) -> list[Any]:
    return [each.aval for each in call.invars]


def _looped(call: core.JaxprEqn) -> core.JaxprEqn:
    inputs = _inputs(call)
    loop = functools.partial(call.primitive.bind, **call.params)
    for _ in inputs[0].shape[:-2]:
        loop = functools.partial(lambda f, *arrays: jax.lax.map(lambda a: f(*a), arrays), loop)
    with call.ctx.manager:
        [looped] = jax.make_jaxpr(jax.jit(loop))(*inputs).eqns
    return call.replace(primitive=looped.primitive, params=looped.params)
