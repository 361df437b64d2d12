#pragma once

#include "base/support.h"

namespace weft {

/// Splits the text of either IR into tokens. `//` starts a comment.
class Lexer {
 public:
  enum class Kind : uint8_t {
    End,
    Word,
    Number,
    String,
    Buffer,    // %name
    Symbol,    // $name
    Function,  // @name
    Punctuation,
  };
  struct Token {
    Kind kind = Kind::End;
    std::string text;  // Without sigil or quotes.
  };

  explicit Lexer(std::string_view source) : source_(source) { advance(); }

  const Token& peek() const { return token_; }
  bool at(Kind kind) const { return token_.kind == kind; }
  /// Whether the next token is this word or punctuation.
  bool at(std::string_view text) const;

  bool accept(std::string_view text);
  void expect(std::string_view text);
  /// Takes a token of the given kind. `what` describes it for the error.
  std::string take(Kind kind, std::string_view what);
  int64_t take_integer();

  /// Takes one of `names`, and returns its position.
  template <class Enum = size_t>
  Enum keyword(std::span<const std::string_view> names) {
    const size_t index = index_of(names, peek().text);
    if (index == names.size()) expected(fmt::format("one of {}", fmt::join(names, ", ")));
    expect(names[index]);
    return static_cast<Enum>(index);
  }

  /// Parses `open item, item, ... close`.
  template <class Item>
  auto list(std::string_view open, std::string_view close, const Item& item) {
    std::vector<decltype(item())> items;
    expect(open);
    while (!accept(close)) {
      if (!items.empty()) expect(",");
      items.push_back(item());
    }
    return items;
  }

  /// Runs `parse`, and puts the line that it reached before any error.
  template <class Parse>
  auto located(const Parse& parse) {
    try {
      return parse();
    } catch (const Error& error) {
      fail("line {}: {}", line_, error.what());
    }
  }

  [[noreturn]] void expected(std::string_view what);

 private:
  void advance();
  std::string scan_word();
  std::string scan_string();

  std::string_view source_;
  size_t position_ = 0;
  Token token_;
  int line_ = 1;       // Of the last token taken.
  int next_line_ = 1;  // Of token_.
};

}  // namespace weft
