# To act on any probe at once, test only for the action 'attempt'. That cuts visits short,
# and can hit a crawler that follows a planted link.
type: trigger
name: kipper/interaction
description: An intruder has made use of a decoy, and the visit has ended
filter: evt.Meta.log_type == 'kipper' && evt.Meta.kipper_action == 'end' && evt.Meta.kipper_severity == 'interaction'
groupby: evt.Meta.source_ip
blackhole: 1m
labels:
  service: http
  type: exploit
  remediation: true
