"""Mistakes that an implementation of Llama can make without an error, in each framework's code."""

from contextlib import ExitStack
from importlib import import_module
from unittest import mock

import numpy as np


def wrapped(owner, name, wrapper):
    real = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *arguments: wrapper(real, *arguments))


def pairs_apart(width):
    """Puts the neighbours 2j and 2j + 1 at j and j + width / 2."""
    return np.arange(width).reshape(-1, 2).T.flatten()


def tiled(heads, kv_heads):
    """Gives query head i the keys of head i % kv_heads."""
    return np.arange(heads).reshape(-1, kv_heads).T.flatten()


def reordered(take, work, values, order, axis):
    return take(work(take(values, order, axis)), np.argsort(order), axis)


def in_pytorch():
    import torch
    from dlmarks_worker.adapters.pytorch import llama
    from dlmarks_worker.adapters.pytorch.serving import CachedAttention, Place

    def take(values, order, axis):
        return values.index_select(axis, torch.from_numpy(order))

    def interleaved(real, heads, *tables):
        return reordered(take, lambda x: real(x, *tables), heads, pairs_apart(heads.shape[-1]), -1)

    def regrouped(real, layer, query, *rest):
        order = tiled(layer.heads, layer.kv_heads)
        return reordered(take, lambda x: real(layer, x, *rest), query, order, 1)

    def one_early(real, layer, key, value):
        with mock.patch.object(layer.place, "position", layer.place.position - 1):
            return real(layer, key, value)

    def unmasked(real, place):
        real(place)
        place.mask.zero_()

    def read_first(real, layer, key, value):
        before = layer.keys.clone(), layer.values.clone()
        real(layer, key, value)
        return before

    attend = torch.nn.functional.scaled_dot_product_attention
    return {
        "interleaved rotation": [wrapped(llama, "turned", interleaved)],
        "wrong grouping": [
            wrapped(llama.RotaryAttention, "attend", regrouped),
            wrapped(CachedAttention, "attend_to_cache", regrouped),
        ],
        "no causal mask": [
            mock.patch.object(
                llama.functional, "scaled_dot_product_attention", lambda *a, **_: attend(*a)
            )
        ],
        "no mask on the cache": [wrapped(Place, "update", unmasked)],
        "position off by one": [wrapped(CachedAttention, "remember", one_early)],
        "stale cache": [
            wrapped(CachedAttention, "remember", lambda _, m, *new: (m.keys, m.values))
        ],
        "cache read too soon": [wrapped(CachedAttention, "remember", read_first)],
    }


def in_a_pass(kind, take, head_axis_of_keys, snapshot, without_masks):
    def interleaved(real, run, node, heads):
        return reordered(take, lambda x: real(run, node, x), heads, pairs_apart(node["width"]), -1)

    def regrouped(real, run, query, key, value):
        order = tiled(query.shape[2], key.shape[head_axis_of_keys])
        return reordered(take, lambda x: real(run, x, key, value), query, order, 2)

    def in_decoding(fault):
        def remember(real, run, *new):
            return real(run, *new) if run.position is None else fault(real, run, *new)

        return [wrapped(kind, "remember", remember)]

    def one_early(real, run, *new):
        with mock.patch.object(run, "position", abs(run.position - 1)):
            return real(run, *new)

    def read_first(real, run, name, *new):
        before = list(map(snapshot, run.cache[name]))
        real(run, name, *new)
        return before

    return {
        "interleaved rotation": [wrapped(kind, "turned", interleaved)],
        "wrong grouping": [wrapped(kind, "attend", regrouped)],
        "no causal mask": [without_masks(lambda run: run.position is None)],
        "no mask on the cache": [without_masks(lambda run: run.position is not None)],
        "position off by one": in_decoding(one_early),
        "stale cache": in_decoding(lambda _, run, name, *new: run.cache[name]),
        "cache read too soon": in_decoding(read_first),
    }


def in_jax():
    import jax.numpy as jnp

    kind = import_module("dlmarks_worker.adapters.jax.layers").JaxPass

    def without_masks(when):
        return wrapped(
            kind, "attend", lambda real, run, *x: run._attend(*x) if when(run) else real(run, *x)
        )

    return in_a_pass(kind, jnp.take, 2, jnp.asarray, without_masks)


def in_tensorflow():
    import tensorflow as tf

    kind = import_module("dlmarks_worker.adapters.tensorflow.layers").TensorFlowPass

    def without_masks(when):
        return wrapped(kind, "mask", lambda real, run, n: 0.0 if when(run) else real(run, n))

    def take(values, order, axis):
        return tf.gather(values, order, axis=axis)

    return in_a_pass(kind, take, 1, lambda variable: variable * 1, without_masks)


def planted(job):
    patches = ExitStack()
    for patch in globals()[f"in_{job['framework']}"]()[job["llama_fault"]]:
        patches.enter_context(patch)
    return patches
