# Edit this file, then run `behaviorbench describe` on the tree. Your edits stay.
# A key that you have not edited follows the tree; from_template is how that is told.
format_version: 1
name: BehaviorBench-simulated
description: >-
  Two tasks in predicting one Polymarket wallet's behaviour from its past: its final stance in a market (Belief),
  and the direction and size of its next trade (Trade). Each has source tables, splits, a support set of other wallets,
  and prompts that show the past in several ways.
version: 0.1.0
creators:
- type: Organization
  name: The behaviorbench project
citation: >-
  These simulated rows have no publication of their own. The benchmark that they follow is described in arXiv:2606.02798,
  https://arxiv.org/abs/2606.02798
date: 2026-12-25
from_template:
  name: tcd419483
  description: tec05985f
  version: t8e633b4f
  creators: tc0d01390
  citation: ta4674bf9
