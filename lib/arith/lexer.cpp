#include "arith/lexer.h"

#include <nlohmann/json.hpp>

#include <charconv>

namespace weft {
namespace {

bool is_word_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; }

}  // namespace

bool Lexer::at(std::string_view text) const {
  return (at(Kind::Word) || at(Kind::Punctuation)) && token_.text == text;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) expected(fmt::format("'{}'", text));
}

std::string Lexer::take(Kind kind, std::string_view what) {
  if (!at(kind)) expected(what);
  std::string text = std::move(token_.text);
  advance();
  return text;
}

int64_t Lexer::take_integer() {
  const std::string text = take(Kind::Number, "an integer");
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0') fail("'{}' is not an integer", text);
  return value;
}

void Lexer::expected(std::string_view what) {
  line_ = next_line_;
  if (at(Kind::End)) fail("expected {}, and the text ends", what);
  fail("expected {}, found {:?}", what, token_.text);
}

void Lexer::advance() {
  line_ = next_line_;
  const auto character = [&](size_t ahead = 0) -> unsigned char {
    return position_ + ahead < source_.size() ? source_[position_ + ahead] : '\0';
  };
  if (position_ == 0 && source_.starts_with("\xEF\xBB\xBF")) position_ = 3;
  while (std::isspace(character()) != 0 || (character() == '/' && character(1) == '/')) {
    if (character() == '\n') ++next_line_;
    position_ = character() == '/' ? std::min(source_.find('\n', position_), source_.size())
                                   : position_ + 1;
  }

  const unsigned char first = character();
  const size_t sigil = std::string_view("%$@").find(static_cast<char>(first));
  if (position_ == source_.size()) {
    token_ = {};
  } else if (first == '"') {
    token_ = {Kind::String, scan_string()};
  } else if (sigil != std::string_view::npos &&
             (character(1) == '"' || is_word_character(character(1)))) {
    ++position_;
    token_ = {std::array{Kind::Buffer, Kind::Symbol, Kind::Function}[sigil],
              character() == '"' ? scan_string() : scan_word()};
  } else if (std::isdigit(first) != 0) {
    token_ = {Kind::Number, scan_word()};
    if (token_.text.ends_with('e') && (character() == '-' || character() == '+')) {
      token_.text += source_[position_++];
      token_.text += scan_word();
    }
  } else if (is_word_character(first)) {
    token_ = {Kind::Word, scan_word()};
  } else {
    const bool pair = contains(std::array{"==", "!=", "<=", "->"}, source_.substr(position_, 2));
    token_ = {Kind::Punctuation, std::string(source_.substr(position_, pair ? 2 : 1))};
    position_ += token_.text.size();
  }
}

std::string Lexer::scan_word() {
  const size_t start = position_;
  while (position_ < source_.size() && is_word_character(source_[position_])) ++position_;
  return std::string(source_.substr(start, position_ - start));
}

std::string Lexer::scan_string() {
  const size_t start = position_++;
  while (position_ < source_.size() && source_[position_] != '"') {
    position_ += source_[position_] == '\\' ? 2 : 1;
  }
  const auto text =
      nlohmann::json::parse(source_.substr(start, ++position_ - start), nullptr, false);
  if (!text.is_string()) fail("malformed string");
  return text.get<std::string>();
}

}  // namespace weft
