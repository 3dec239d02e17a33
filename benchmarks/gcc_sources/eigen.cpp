// Ordinary use of Eigen.
#include <Eigen/Dense>

Eigen::VectorXd fit(const Eigen::MatrixXd &a, const Eigen::VectorXd &b) {
  return a.colPivHouseholderQr().solve(b);
}

Eigen::MatrixXd invert(const Eigen::MatrixXd &a) { return a.partialPivLu().inverse(); }
