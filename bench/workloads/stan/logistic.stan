data {
  int x_0;
  int x_1;
  matrix[x_0, x_1] x;
  array[x_0] int y;
}
parameters {
  real a;
  vector[x_1] b;
}
model {
  a ~ normal(0, 2);
  b ~ std_normal();
  y ~ bernoulli_logit_glm(x, a, b);
}
