"""From Dynamo's graph to ATen graphs, with the rewrites on the way."""
