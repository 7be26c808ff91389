// What each lesson should compute, in plain C++ on row-major arrays.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

namespace lessons::reference {

using Numbers = std::vector<double>;

inline Numbers add(Numbers x, const Numbers& y) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += y[i];
  return x;
}

inline Numbers softmax(Numbers x, std::size_t columns) {
  for (std::size_t first = 0; first < x.size(); first += columns) {
    const std::span row(&x[first], columns);
    const double largest = *std::ranges::max_element(row);
    double total = 0;
    for (const double value : row) total += std::exp(value - largest);
    for (double& value : row) value = std::exp(value - largest) / total;
  }
  return x;
}

inline Numbers rms_norm(Numbers x, const Numbers& weight, double epsilon) {
  const std::size_t columns = weight.size();
  for (std::size_t first = 0; first < x.size(); first += columns) {
    double mean_square = 0;
    for (std::size_t i = 0; i < columns; ++i) mean_square += x[first + i] * x[first + i] / columns;
    for (std::size_t i = 0; i < columns; ++i) x[first + i] *= weight[i] / std::sqrt(mean_square + epsilon);
  }
  return x;
}

/// a[M, K] times b[K, N].
inline Numbers matmul(const Numbers& a, const Numbers& b, std::size_t m, std::size_t n, std::size_t k) {
  Numbers out(m * n);
  for (std::size_t row = 0; row < m; ++row) {
    for (std::size_t i = 0; i < k; ++i) {
      for (std::size_t column = 0; column < n; ++column) {
        out[row * n + column] += a[row * k + i] * b[i * n + column];
      }
    }
  }
  return out;
}

/// Each array is [any number of heads, tokens, size].
inline Numbers causal_attention(const Numbers& q, const Numbers& k, const Numbers& v, std::size_t tokens,
                                std::size_t size) {
  Numbers out(q.size());
  for (std::size_t query = 0; query < q.size() / size; ++query) {
    const std::size_t first_key = query - query % tokens;
    Numbers scores(query - first_key + 1);
    for (std::size_t key = first_key; key <= query; ++key) {
      double product = 0;
      for (std::size_t i = 0; i < size; ++i) product += q[query * size + i] * k[key * size + i];
      scores[key - first_key] = product / std::sqrt(size);
    }
    const Numbers weights = softmax(scores, scores.size());
    for (std::size_t key = first_key; key <= query; ++key) {
      for (std::size_t i = 0; i < size; ++i)
        out[query * size + i] += weights[key - first_key] * v[key * size + i];
    }
  }
  return out;
}

}  // namespace lessons::reference
