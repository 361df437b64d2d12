#pragma once

#include "arith/expr.h"
#include "arith/lexer.h"

namespace weft {

/// Reads what Printer writes. The parsers of both IRs build on it.
class Parser : public Lexer {
 public:
  using Lexer::Lexer;

  Expr expr();
  /// An i64 expression.
  Expr index();
  std::vector<Expr> indices();
  /// A bare number, read as the given type.
  Scalar literal(DType type);
  DType dtype();
  /// A use of a declared buffer.
  Buffer buffer();
  /// "%x: f32[2, $n]". The name comes into scope with declare().
  Buffer declaration();
  /// "i < 8". The variable comes into scope.
  Axis axis();
  /// The name of a reduction's operation.
  Op combiner();
  /// A new variable with the next word as its name, in scope from now on.
  Expr new_var();

  Buffer declare(const Buffer& buffer);

  /// Takes the names declared during its life out of scope again.
  class Scope {
   public:
    explicit Scope(Parser& parser) : parser_(parser), mark_(parser.undo_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      for (; parser_.undo_.size() > mark_; parser_.undo_.pop_back()) parser_.undo_.back()();
    }

   private:
    Parser& parser_;
    size_t mark_;
  };

 protected:
  /// Refuses text that nests too deeply to parse by recursion.
  class Nesting {
   public:
    explicit Nesting(Parser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

 private:
  Expr binary(int precedence);
  Expr primary();
  Expr call(const std::string& name);
  bool at_literal() const;
  Expr define(const std::string& name, const Expr& value);

  std::unordered_map<std::string, Expr> names_;
  std::unordered_map<std::string, Buffer> buffers_;
  std::vector<std::function<void()>> undo_;
  int depth_ = 0;
};

}  // namespace weft
