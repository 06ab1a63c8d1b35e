data {
  vector[8] y;
  vector[8] error;
}
parameters {
  real centre;
  real<lower=0> spread;
  vector[8] z;
}
model {
  centre ~ normal(0, 5);
  spread ~ cauchy(0, 5);
  z ~ std_normal();
  y ~ normal(centre + spread * z, error);
}
