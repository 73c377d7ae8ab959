// Arithmetic that remembers itself. The figures, their printed formulas and their ranges all come
// from one record, so they cannot disagree.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "tilery/simulator/cost.hpp"

namespace tilery::cost {

class Sheet;
struct Operation;

/// A number on a sheet, or a constant.
struct Term {
  Term(double constant) : value(constant) {}  // NOLINT(google-explicit-constructor)
  Term(Sheet* owner, size_t place, double typical) : sheet(owner), index(place), value(typical) {}

  Sheet* sheet = nullptr;
  size_t index = 0;
  double value = 0;  ///< with every input typical
};

/// Of two operands, one at least must be on a sheet.
Term operator+(Term a, Term b);
Term operator-(Term a, Term b);
Term operator*(Term a, Term b);
Term operator/(Term a, Term b);
Term pow(Term a, Term b);
Term max(Term a, Term b);
Term sqrt(Term a);
Term floor(Term a);
Term ceil(Term a);

class Sheet {
 public:
  explicit Sheet(const Assumptions& assumptions) : assumptions_(assumptions) {}
  Sheet(const Sheet&) = delete;
  Sheet& operator=(const Sheet&) = delete;

  [[nodiscard]] const Assumptions& assumptions() const { return assumptions_; }

  /// The heading of the lines that follow.
  void section(const std::string& title) { section_ = title; }
  /// Names a result or, if `term` is a constant, a fact. Throws `Error` unless it is finite and not
  /// negative.
  Term line(const std::string& name, const std::string& unit, Term term);
  /// An earlier line, or else an assumption.
  Term operator[](const std::string& name);
  void caution(const char* limit, double times, const std::string& sentence) {
    result_.cautions.push_back({limit, times, sentence});
  }

  Term apply(const Operation& operation, Term a, Term b);

  /// Works out every line's range, and ranks the inputs by how far they move the line `price`.
  Estimate finish(const std::string& price);

 private:
  struct Node {
    const Operation* operation = nullptr;  ///< none for a constant or an input
    size_t a = 0;
    size_t b = 0;
    double value = 0;
    std::string name;  ///< of an input or a line
  };

  Term append(const Node& node);
  size_t place(Term term);
  [[nodiscard]] std::string spell(size_t index, bool in_numbers, int outer = 0) const;
  /// Every node's value when one input alone is changed.
  [[nodiscard]] std::vector<double> values_with(size_t input, double value) const;

  const Assumptions& assumptions_;
  std::vector<Node> nodes_;
  std::map<std::string, size_t> named_;
  std::string section_;
  Estimate result_;
};

}  // namespace tilery::cost
