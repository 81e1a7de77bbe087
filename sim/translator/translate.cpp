#include "sim/translator/translate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <span>
#include <stdexcept>
#include <utility>

#include "base/text.hpp"
#include "base/units.hpp"

namespace gpupeer::sim {
namespace {

using Operands = std::span<const std::string>;

struct Arithmetic {
  /// A format string over the source operands. It may use sim/cuda/kernels/instructions.hpp.
  std::string_view expression;
  std::string_view result;  ///< The result's type, if it is not the instruction's.
  bool wraps = false;       ///< Signed operands are taken as unsigned, which gives the same bits.
};

const Arithmetic& arithmetic_of(const std::string& name) {
  static const std::map<std::string, Arithmetic> table{
      {"mov", {"{}"}},
      {"cvta.global", {"{}"}},
      {"cvta.shared", {"{}"}},
      {"cvta.to.global", {"{}"}},
      {"add", {"{} + {}", "", true}},
      {"sub", {"{} - {}", "", true}},
      {"neg", {"-{}", "", true}},
      {"mul", {"{} * {}"}},
      {"mul.lo", {"{} * {}", "", true}},
      {"mul.wide", {"{} * {}", "u64"}},
      {"mad.lo", {"{} * {} + {}", "", true}},
      {"mad.wide", {"{0} * {1} + {raw}", "u64"}},
      {"fma.rn", {"std::fma({}, {}, {})"}},
      {"div", {"quotient({}, {})"}},
      {"div.rn", {"{} / {}"}},
      {"rem", {"remainder_of({}, {})"}},
      {"abs", {"std::abs({})"}},
      {"min", {"least({}, {})"}},
      {"max", {"greatest({}, {})"}},
      {"and", {"{} & {}"}},
      {"or", {"{} | {}"}},
      {"xor", {"{} ^ {}"}},
      {"not", {"~{}"}},
      {"shl", {"shift_left({0}, {raw})"}},
      {"shr", {"shift_right({0}, {raw})"}},
      {"bfe", {"bit_field({}, {}, {})"}},
      {"selp", {"{raw} != 0 ? {0} : {1}"}},
      {"setp.eq", {"{} == {}", "pred"}},
      {"setp.ne", {"differ({}, {})", "pred"}},
      {"setp.lt", {"{} < {}", "pred"}},
      {"setp.le", {"{} <= {}", "pred"}},
      {"setp.gt", {"{} > {}", "pred"}},
      {"setp.ge", {"{} >= {}", "pred"}},
  };
  return table.at(name);
}

std::string identifier(std::string_view prefix, std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return std::string(prefix) + name;
}

/// The name of a PTX type in sim/cuda/kernels/instructions.hpp.
std::string type_named(std::string_view suffix) {
  static const std::set<std::string> known{"pred", "u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64", "f32", "f64"};
  std::string type(suffix);
  if (type.starts_with('b')) type[0] = 'u';
  if (!known.contains(type)) throw std::out_of_range(type);
  return type;
}

/// Translates one kernel, statement by statement. Its members throw std::out_of_range for PTX that they do not know.
class Translator {
 public:
  explicit Translator(const PtxKernel& kernel) {
    std::size_t offset = 0;
    for (const auto& [name, size] : kernel.parameters) {
      addresses_[name] = std::to_string(offset);
      offset += size;
    }
  }

  void add(const PtxStatement& statement) {
    for (const std::string& label : statement.labels) code_ += identifier("label", label) + ":;\n";
    if (statement.opcode == ".reg") declare(Operands(statement.operands).subspan(1));
    if (statement.opcode == ".shared") declare_shared(statement.operands);
    if (statement.opcode.empty() || statement.opcode == ".reg" || statement.opcode == ".shared" ||
        statement.opcode == ".pragma") {
      return;
    }
    if (!statement.guard.empty()) {
      const bool negated = statement.guard.starts_with('!');
      code_ += fmt::format("if ({} {} 0) ", operand(statement.guard.substr(negated ? 1 : 0)), negated ? "==" : "!=");
    }
    code_ += fmt::format("{{ {} }}\n", instruction(statement.opcode, statement.operands));
  }

  /// The type that `run_grid` takes.
  [[nodiscard]] std::string kernel_type(const std::string& name) const {
    const bool can_pause = has_barrier_ || volatile_loads_ > 0;
    std::string text = fmt::format("struct {} {{\nstatic constexpr std::size_t accesses = {}, shared_bytes = {};\n",
                                   name, accesses_, shared_bytes_);
    text += fmt::format("static {} run([[maybe_unused]] Grid& grid, [[maybe_unused]] Dimensions index) {{\n",
                        can_pause ? "Thread" : "void");
    text += fmt::format("[[maybe_unused]] PollDetector<{}> detector;\n", volatile_loads_);
    for (const std::string& used : registers_) text += fmt::format("[[maybe_unused]] Register {} = 0;\n", used);
    return fmt::format("{}{}[[maybe_unused]] ended: {};\n}}\n}};\n", text, code_, can_pause ? "co_return" : "return");
  }

 private:
  /// Declares registers. A name is either plain or a range such as "%r<5>", which stands for %r0 to %r4.
  void declare(Operands names) {
    for (const std::string& name : names) declared_.insert(name.substr(0, name.find('<')));
  }

  /// Takes a declaration such as ".align 8 .b8 name 512", whose last word is absent unless it is an array.
  void declare_shared(const std::vector<std::string>& words) {
    const auto number = [](const std::string& word) { return base::parse_number<std::size_t>(word).value_or(1); };
    shared_bytes_ = base::round_up(shared_bytes_, number(words.at(1)));
    addresses_[words.at(3)] = fmt::format("(KernelMemory::shared_base + {})", shared_bytes_);
    shared_bytes_ += number(words.at(2).substr(2)) / 8 * number(words.back());
  }

  std::string operand(const std::string& text) {
    static const std::map<std::string, std::string> vectors{
        {"%tid", "index"}, {"%ntid", "grid.threads"}, {"%ctaid", "grid.block"}, {"%nctaid", "grid.blocks"}};
    if (const auto found = addresses_.find(text); found != addresses_.end()) return found->second;
    if (text == "%globaltimer" || text == "%clock") return "global_timer()";
    if (const std::size_t dot = text.find('.'); dot != std::string::npos) {
      return vectors.at(text.substr(0, dot)) + text.substr(dot);
    }
    if (text.starts_with("0d") || text.starts_with("0f")) return fmt::format("0x{}ULL", text.substr(2));
    if (text.starts_with('-') || std::isdigit(text.front()) != 0) return text + "ULL";
    if (!declared_.contains(text) && !declared_.contains(text.substr(0, text.find_last_not_of("0123456789") + 1))) {
      throw std::out_of_range(text);
    }
    return *registers_.insert(identifier("reg", text)).first;
  }

  /// Translates an address such as "%rd1", "%rd1+8" or "%rd1+-8".
  std::string address(const std::string& text) {
    const std::size_t plus = text.find('+');
    const std::string start = operand(text.substr(0, plus));
    return plus == std::string::npos ? start : start + " + " + operand(text.substr(plus + 1));
  }

  std::string instruction(const std::string& opcode, Operands operands) {
    if (opcode == "ret" || opcode == "exit") return "goto ended;";
    if (opcode == "trap") return "KernelMemory::trap();";
    if (opcode.starts_with("membar.")) return "";  // Every access takes effect in the order of the program.
    if (opcode.starts_with("prefetch.")) return "";
    if (operands.empty()) throw std::out_of_range(opcode);
    if (opcode == "bra" || opcode == "bra.uni") return fmt::format("goto {};", identifier("label", operands[0]));
    if (opcode == "bar.sync" && operands.size() == 1) {
      has_barrier_ = true;
      return "co_yield Pause::barrier;";
    }
    if (opcode == "bar.warp.sync" && operands[0] == "-1") {
      has_barrier_ = true;
      return "co_yield Pause::warp_barrier;";
    }
    if (opcode.starts_with("cvt.") && operands.size() == 2)
      return fmt::format("{} = {};", operand(operands[0]), convert(opcode, operand(operands[1])));
    if (opcode == "mov.b64" && operands.size() == 3 && operands[0] == "tmp")  // Clang's way to take the upper half.
      return fmt::format("{} = {} >> 32;", operand(operands[1]), operand(operands[2]));
    const std::size_t dot = opcode.rfind('.');
    const std::string name = opcode.substr(0, dot);
    const std::string type = type_named(opcode.substr(dot + 1));
    if (operands.size() < 2) throw std::out_of_range(opcode);
    if (name == "ld" || name.starts_with("ld.")) return load(name, type, operands);
    if (name == "st" || name.starts_with("st.")) return store(name, type, operands);
    if (name.starts_with("atom.")) return atomic(name.substr(name.rfind('.') + 1), type, operands);
    // Reject vector moves and signed bit fields, which would otherwise be mistranslated as the scalar and unsigned
    // forms.
    if ((name == "mov" && operands.size() > 2) || opcode.starts_with("bfe.s")) throw std::out_of_range(opcode);
    return fmt::format("{} = {};", operand(operands[0]), compute(name, type, sources(operands.subspan(1))));
  }

  /// Knows the conversions between integers, from an integer to a real, and between half and single precision.
  static std::string convert(const std::string& opcode, const std::string& source) {
    if (opcode == "cvt.f32.f16") return fmt::format("widen_float16({})", source);
    if (opcode == "cvt.rn.f16.f32") return fmt::format("round_to_float16({})", source);
    const auto words = base::split(opcode, '.');
    const std::string from = type_named(words.back());
    const std::string to = type_named(words.at(words.size() - 2));
    const bool to_real = to.starts_with('f');
    if (from.starts_with('f') || words.size() != (to_real ? 4 : 3) || (to_real && words[1] != "rn"))
      throw std::out_of_range(opcode);
    return fmt::format("bits<{0}>(static_cast<{0}>(value<{1}>({2})))", to, from, source);
  }

  std::vector<std::string> sources(Operands operands) {
    std::vector<std::string> all;
    for (const std::string& text : operands) all.push_back(operand(text));
    return all;
  }

  /// In an expression, "{raw}" is the last operand, whose type is not the instruction's.
  static std::string compute(const std::string& name, std::string type, std::vector<std::string> values) {
    const Arithmetic& arithmetic = arithmetic_of(name);
    if (arithmetic.wraps && type.starts_with('s')) type[0] = 'u';
    const std::string raw = values.back();
    for (std::string& value : values) value = fmt::format("value<{}>({})", type, value);
    values.resize(3);
    const std::string expression =
        fmt::format(fmt::runtime(arithmetic.expression), values[0], values[1], values[2], fmt::arg("raw", raw));
    return fmt::format("bits<{}>({})", arithmetic.result.empty() ? type : arithmetic.result, expression);
  }

  std::string load(const std::string& name, const std::string& type, Operands operands) {
    const std::string from = address(operands.back());
    const std::size_t count = operands.size() - 1;
    std::string code;
    std::string call = fmt::format("memory.load<{}, {}>({}, {})", type, count, accesses_++, from);
    if (name.starts_with("ld.param")) {
      call = fmt::format("argument<{}, {}>({})", type, count, from);
    } else if (name.starts_with("ld.volatile")) {
      code = fmt::format("if (detector.polls_again({}, {})) co_yield Pause::polling; ", volatile_loads_++, from);
      call = fmt::format("memory.load_volatile<{}, {}>({}, {})", type, count, accesses_ - 1, from);
    }
    code += fmt::format("{{ const auto loaded = grid.{};", call);
    for (std::size_t i = 0; i < count; ++i) {
      code += fmt::format(" {} = bits<{}>(loaded[{}]);", operand(operands[i]), type, i);
    }
    return code + " }";
  }

  std::string store(const std::string& name, const std::string& type, Operands operands) {
    std::vector<std::string> values = sources(operands.subspan(1));
    for (std::string& value : values) value = fmt::format("narrow<{}>({})", type, value);
    return fmt::format("grid.memory.store{}({}, {}, std::array{{{}}});",
                       name.starts_with("st.volatile") ? "_volatile" : "", accesses_++, address(operands[0]),
                       fmt::join(values, ", "));
  }

  /// A load and a store are atomic together, because no other simulated thread of the process runs between them.
  std::string atomic(const std::string& operation, const std::string& type, Operands operands) {
    const std::string result = compute(operation, type, {"old", operand(operands.back())});
    const std::size_t access = std::exchange(accesses_, accesses_ + 2);
    return fmt::format(
        "const Register old = bits<{0}>(grid.memory.load_volatile<{0}, 1>({1}, {3})[0]); "
        "grid.memory.store_volatile({2}, {3}, std::array{{narrow<{0}>({4})}}); {5} = old;",
        type, access, access + 1, address(operands[1]), result, operand(operands[0]));
  }

  /// The address of each parameter and shared variable. A parameter's is its offset in the arguments.
  std::map<std::string, std::string> addresses_;
  std::set<std::string> declared_;
  std::set<std::string> registers_;
  std::string code_;
  std::size_t accesses_ = 0;
  std::size_t shared_bytes_ = 0;
  int volatile_loads_ = 0;
  bool has_barrier_ = false;
};

}  // namespace

std::string translate(const PtxKernel& kernel) {
  std::vector<std::size_t> sizes;
  sizes.reserve(kernel.parameters.size());
  for (const PtxParameter& parameter : kernel.parameters) sizes.push_back(parameter.size);
  const auto registration = [&](const std::string& rest) {
    return fmt::format("const KernelRegistration {0}_registration(\"{0}\", {{{{{1}}}, {2}}});\n\n", kernel.name,
                       fmt::join(sizes, ", "), rest);
  };

  Translator translator(kernel);
  for (const PtxStatement& statement : kernel.body) {
    try {
      translator.add(statement);
    } catch (const std::out_of_range&) {
      return registration(fmt::format("nullptr, R\"({} {})\"", statement.opcode, fmt::join(statement.operands, ", ")));
    }
  }
  return translator.kernel_type(kernel.name) + registration(fmt::format("run_grid<{}>", kernel.name));
}

}  // namespace gpupeer::sim
