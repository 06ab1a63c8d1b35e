data {
  int y_0;
  vector[y_0] y;
}
parameters {
  ordered[3] centre;
  array[3] simplex[3] moves;
  real<lower=0> noise;
}
model {
  matrix[3, 3] transition;
  matrix[3, y_0] emission;
  centre ~ normal([-3, 0, 3], 0.5);
  noise ~ lognormal(0, 0.3);
  for (k in 1 : 3) {
    moves[k] ~ dirichlet(1 + 4 * one_hot_vector(3, k));
    transition[k] = moves[k]';
    emission[k] = -0.5 * square((y' - centre[k]) / noise) - log(noise);
  }
  target += hmm_marginal(emission, transition, rep_vector(1.0 / 3, 3));
}
