data {
  int y_0;
  array[y_0, 1] real x;
  vector[y_0] y;
}
transformed data {
  array[y_0] real places = x[ : , 1];
}
parameters {
  real<lower=0> length;
  real<lower=0> height;
  real<lower=0> noise;
}
model {
  matrix[y_0, y_0] k = add_diag(gp_matern52_cov(places, height, length), square(noise) + 1e-6);
  length ~ gamma(4, 3);
  height ~ lognormal(0, 0.5);
  noise ~ std_normal();
  y ~ multi_normal_cholesky(zeros_vector(y_0), cholesky_decompose(k));
}
