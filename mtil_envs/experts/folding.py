"""Derived experts: maps of observations and actions, folded into a network or put around a script."""

from dataclasses import replace
from functools import partial

import numpy as np

from mtil_envs.policies.policy import Normalizer, Policy
from mtil_envs.spec.actions import ActionSpace, check_actions
from mtil_envs.spec.affine import Affine
from mtil_envs.spec.definition import Act, Definition, Script


def derived_policy(definition: Definition, variant: int | None, trained: Policy) -> Policy:
    """A variant's expert, from that of `definition.trained(variant)`."""
    if not (derivation := definition.derivation):
        return trained
    policy = derived_policy(derivation.source, derivation.source_variant(variant), trained)
    params = definition.family.params(variant)
    if inputs := derivation.inputs(params):
        policy = _with_inputs(policy, inputs, keep_clip=derivation.taught)
    if outputs := derivation.outputs and derivation.outputs(params):
        policy = _with_outputs(policy, outputs)
    return policy


def derived_script(definition: Definition, variant: int | None) -> Act:
    """A variant's expert, where that of `definition.trained(variant)` is scripted."""
    params = definition.family.params(variant)
    if isinstance(definition.experts, Script):
        return definition.experts.for_params(params)
    derivation = definition.derivation
    assert derivation
    script = derived_script(derivation.source, derivation.source_variant(variant))
    outputs = derivation.outputs(params) if derivation.outputs else None
    return partial(_between_maps, derivation.inputs(params), script, outputs, definition.action_space)


def _between_maps(
    inputs: Affine | None, script: Act, outputs: Affine | None, space: ActionSpace, observations: np.ndarray
) -> np.ndarray:
    actions = script(inputs(observations).astype(np.float32) if inputs else observations)
    if outputs is None:
        return actions
    actions = check_actions(actions, space, (len(observations),))
    return outputs.matrix[actions].argmax(axis=1) if actions.ndim == 1 else outputs(actions)


def _with_inputs(policy: Policy, inputs: Affine, keep_clip: bool) -> Policy:
    """Acts on x as the policy does on inputs(x). If the map mixes the numbers of x, the old clip no longer fits."""
    network, size = policy.network, len(inputs.matrix)
    old = policy.normalizer or Normalizer(np.zeros(len(network.w1)), np.ones(len(network.w1)), np.inf)
    new = Normalizer(old.mean[:size], old.std[:size], old.clip if keep_clip else np.inf)
    w1 = Affine(network.w1)(inputs.matrix * new.std[:, None] / old.std)
    b1 = Affine(network.w1, network.b1)((inputs(new.mean) - old.mean) / old.std)
    network = replace(network, w1=w1.astype(np.float32), b1=b1.astype(np.float32))
    return replace(policy, network=network, normalizer=policy.normalizer and new)


def _with_outputs(policy: Policy, outputs: Affine) -> Policy:
    """Its means or logits pass through `outputs`."""
    network = policy.network
    head_w, head_b = Affine(outputs.matrix)(network.head_w), outputs(network.head_b)
    return replace(policy, network=replace(network, head_w=head_w.astype(np.float32), head_b=head_b.astype(np.float32)))
