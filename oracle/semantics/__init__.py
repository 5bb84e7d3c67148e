"""What operators compute, as interval functions of explicit arguments. Nothing here sees a node."""
