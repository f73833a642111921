"""SimSwap (Chen et al., ACM MM 2020): one network gives any face the identity of any other."""
