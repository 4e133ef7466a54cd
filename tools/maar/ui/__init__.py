"""`maar ui`: a web view of the cluster, served on loopback with the viewer's rights."""
