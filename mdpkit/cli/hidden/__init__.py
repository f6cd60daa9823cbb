"""What the commands do with a POMDP. Each command loads its model, and then hands one over here."""
