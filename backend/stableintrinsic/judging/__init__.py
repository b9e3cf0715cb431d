"""ReasonX's questions about pairs of points in a picture, and the judges that answer them."""
