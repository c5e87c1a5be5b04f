# Edit this file, then run `behaviorbench describe` on the tree. Your edits stay.
# A key that you have not edited follows the tree; from_template is how that is told.
format_version: 1
rai:dataUseCases:
- >-
  Trying out loaders, prompts, scorers and release tools on rows that have BehaviorBench's form.
- >-
  Not for claims about people, markets or the merits of a model: the habits in these simulated rows are those that
  the simulator was given.
rai:dataLimitations:
- >-
  This tree's rows are simulated: a seeded program made up its wallets, markets and trades. They are not the published
  BehaviorBench data, and a score on them says nothing about real traders.
- >-
  Belief's confidence is an imbalance of final holdings. It is neither a stated probability nor a price, and a hedge
  or a market maker's inventory reads as a belief.
- >-
  A Belief history shows the final labels of all earlier positions, even those still open when the target began,
  so it can hold information from after that moment.
- >-
  Splits are cut for each wallet alone, so training rows can include other wallets' later activity in a test row's
  market.
rai:dataBiases:
- >-
  Each simulated wallet keeps its habits, and none reacts to news, so the past may predict the future better than
  it does for people. Questions come from a few English patterns.
- >-
  An experiment wallet needs 5 stances for Belief, or 20 trades for Trade, and the busiest give the most rows: scores
  lean towards heavy traders.
- >-
  A wallet that holds one outcome only has confidence 1, and small trades far outnumber large ones, so a constant
  answer can score well. Compare every result with the best constant.
rai:personalSensitiveInformation:
- None. The simulated addresses, transaction hashes and questions belong to nobody.
rai:dataSocialImpact: >-
  The simulated rows let tools be shared and tested without spreading anyone's trading history. The risk is that
  they are mistaken for real behaviour, or that a score on them is reported as a BehaviorBench result.
rai:hasSyntheticData: true
prov:wasDerivedFrom:
- '@type': prov:Entity
  name: Simulated fills
  description: Made by behaviorbench simulate, which reads no real data.
prov:wasGeneratedBy:
- '@type': prov:Activity
  name: behaviorbench build
  description: >-
    Labels were computed from the simulated fills by rule; no person or model assigned any. Options: history rolling,
    split by wallet, seed 0. Stances that cost under 1.0 USDC are not Belief samples. Profiles are a fixed wording
    filled in with each wallet's earlier figures.
from_template:
  rai:dataUseCases: tb1ceab1d
  rai:dataLimitations: tfec15902
  rai:dataBiases: tb8f93130
  rai:personalSensitiveInformation: tcdfd51dc
  rai:dataSocialImpact: tb8b1d1dd
  rai:hasSyntheticData: tb5bea41b
  prov:wasDerivedFrom: t9f522971
  prov:wasGeneratedBy: te0a1b06f
