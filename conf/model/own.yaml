# Your own Reducer. Add its options, as in +model.n_modes=3, and its module to `imports`.
name: ???  # module.Class
