// Checks that the Python values that a trace has read are still what they were.
//
// The guards form a tree of holders, whose first is the list of roots. Each guard takes one value
// out of its holder and tests it, and may open that value as a later holder. Since a check finds
// every object anew, no guard has to keep one alive. steppe/_traces/guard_builder.py makes them.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <span>
#include <vector>

#include "convert.h"
#include "interpreter.h"
#include "trace_watch.h"

namespace steppe::python {
namespace {

// How a guard gets its value from its holder.
enum class Reach : std::uint8_t {
  Itself,
  Item,        // of a dict
  Position,    // in a list or a tuple
  Attributes,  // the dict of an object, a module or a class
  Attribute,   // of that name, as no `__getattr__` would give it
  Referent,    // of the weak reference `key`, whatever the holder
  Probe,       // what `key(holder)` gives
};

// What the value must be, given the guard's `expected`.
enum class Expect : std::uint8_t {
  Absent,
  Equal,   // in type and value
  Same,    // the object that a weak reference points to
  Type,    // of the class that a weak reference points to
  Alias,   // the same object as the holder with that index
  Length,  // of a list or a tuple
  Items,   // of a list or a tuple, as a tuple
  Keys,    // of a dict, in order
  Names,   // (a set, how many of a dict's keys are in it)
};

struct Guard {
  Reach reach;
  Expect expect;
  // The index of the holder that the value becomes, or 0.
  std::uint32_t opens;
  nb::object key, expected;
  // The value when it last passed. Valid only while its dict has the same version.
  PyObject* last = nullptr;

  // Whether it involves another holder, and so must be visited even if its own is unchanged.
  bool is_link() const { return opens != 0 || expect == Expect::Alias; }
};

struct Holder {
  // How many guards it has, and how many of them are links.
  std::uint32_t guards = 0, links = 0;
  // Whether a guard looks at more than the items of a dict.
  bool has_probe = false;
  // The dict's version when its guards last passed, or 0.
  std::uint64_t passed_version = 0;
  // Its address at the last check, only for prefetching. The object may be gone.
  const char* last_address = nullptr;
  // The name that led here, for messages.
  nb::object name;
};

// Changes with every change to a dict. It is 0 for other objects, and where Python keeps none.
std::uint64_t version_of([[maybe_unused]] PyObject* object) {
#if PY_VERSION_HEX < 0x030C0000
  if (PyDict_Check(object)) return reinterpret_cast<PyDictObject*>(object)->ma_version_tag;
#endif
  return 0;
}

// Unlike ==, this tells 1 from 1.0 and 0.0 from -0.0, and a NaN equals itself.
bool is_equal(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_Check(a)) {
    return std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(a)) ==
           std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(b));
  }
  if (PyTuple_Check(a)) {
    if (PyTuple_GET_SIZE(a) != PyTuple_GET_SIZE(b)) return false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(a); ++i) {
      if (!is_equal(PyTuple_GET_ITEM(a, i), PyTuple_GET_ITEM(b, i))) return false;
    }
    return true;
  }
  const int equal = PyObject_RichCompareBool(a, b, Py_EQ);
  if (equal < 0) PyErr_Clear();
  return equal > 0;
}

// None once it has died.
nb::object referent_of(nb::handle reference) {
#if PY_VERSION_HEX < 0x030D0000
  return nb::borrow(PyWeakref_GET_OBJECT(reference.ptr()));
#else
  return reference();
#endif
}

bool points_to(nb::handle reference, const void* object) {
  return object != Py_None && referent_of(reference).ptr() == object;
}

bool is_sequence(PyObject* object) { return PyList_Check(object) || PyTuple_Check(object); }

bool has_items(PyObject* sequence, PyObject* expected) {
  const Py_ssize_t size = PyTuple_GET_SIZE(expected);
  if (!is_sequence(sequence) || PySequence_Fast_GET_SIZE(sequence) != size) return false;
  PyObject** items = PySequence_Fast_ITEMS(sequence);
  return std::equal(items, items + size, PySequence_Fast_ITEMS(expected),
                    [](PyObject* a, PyObject* b) { return a == b || is_equal(a, b); });
}

bool has_keys(PyObject* dict, PyObject* keys) {
  if (!PyDict_Check(dict) || PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(keys)) return false;
  PyObject* key = nullptr;
  for (Py_ssize_t at = 0, i = 0; PyDict_Next(dict, &at, &key, nullptr) != 0; ++i) {
    if (!is_equal(key, PyTuple_GET_ITEM(keys, i))) return false;
  }
  return true;
}

bool has_names(PyObject* dict, PyObject* expected) {
  if (!PyDict_Check(dict)) return false;
  Py_ssize_t count = 0;
  PyObject* key = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, nullptr) != 0;) {
    if (PyUnicode_CheckExact(key)) count += PySet_Contains(PyTuple_GET_ITEM(expected, 0), key);
  }
  return count == PyLong_AsSsize_t(PyTuple_GET_ITEM(expected, 1));
}

// Empty if the holder has no such value.
nb::object fetch(const Guard& guard, PyObject* holder) {
  PyObject* made = nullptr;
  switch (guard.reach) {
    case Reach::Itself: return nb::borrow(holder);
    case Reach::Item:
      return nb::borrow(PyDict_Check(holder) ? PyDict_GetItem(holder, guard.key.ptr()) : nullptr);
    case Reach::Position: {
      const Py_ssize_t i = PyLong_AsSsize_t(guard.key.ptr());
      const bool has_it = is_sequence(holder) && i < PySequence_Fast_GET_SIZE(holder);
      return nb::borrow(has_it ? PySequence_Fast_GET_ITEM(holder, i) : nullptr);
    }
    case Reach::Attributes:
      if (PyType_Check(holder)) return nb::borrow(reinterpret_cast<PyTypeObject*>(holder)->tp_dict);
      made = PyObject_GenericGetDict(holder, nullptr);
      break;
    case Reach::Attribute: made = PyObject_GenericGetAttr(holder, guard.key.ptr()); break;
    case Reach::Referent: return referent_of(guard.key);
    case Reach::Probe:
      made = surviving_exit([&] { return PyObject_CallOneArg(guard.key.ptr(), holder); });
      break;
  }
  if (made == nullptr) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  return nb::steal(made);
}

bool passes(const Guard& guard, PyObject* value, const std::vector<nb::object>& holders) {
  if (value == nullptr) return guard.expect == Expect::Absent;
  PyObject* expected = guard.expected.ptr();
  switch (guard.expect) {
    case Expect::Absent: return false;
    case Expect::Equal: return is_equal(value, expected);
    case Expect::Same: return points_to(expected, value);
    case Expect::Type: return points_to(expected, Py_TYPE(value));
    case Expect::Alias: return value == holders.at(PyLong_AsSize_t(expected)).ptr();
    case Expect::Length:
      return is_sequence(value) && PySequence_Fast_GET_SIZE(value) == PyLong_AsSsize_t(expected);
    case Expect::Items: return has_items(value, expected);
    case Expect::Keys: return has_keys(value, expected);
    case Expect::Names: return has_names(value, expected);
  }
  return false;
}

class Guards {
 public:
  // Holder 0 is the list of roots. Gives the number of the holder that the guard opens, or 0.
  std::size_t add(std::size_t holder, Reach reach, nb::object key, Expect expect,
                  nb::object expected, bool opens) {
    if (opens) holders_.push_back({.name = name_in(holders_.at(holder), key)});
    Holder& own = holders_.at(holder);
    const auto opened = static_cast<std::uint32_t>(opens ? holders_.size() - 1 : 0);
    added_.emplace_back(holder, Guard{reach, expect, opened, std::move(key), std::move(expected)});
    ++own.guards;
    own.links += added_.back().second.is_link() ? 1 : 0;
    own.has_probe |= reach != Reach::Item && reach != Reach::Itself;
    return opened;
  }

  // Call it after the last `add`. Packs the guards by holder: a model has hundreds for each layer.
  void seal() {
    std::vector<std::size_t> next;
    std::size_t count = 0;
    for (const Holder& holder : holders_)
      next.push_back(std::exchange(count, count + holder.guards));
    guards_.resize(count);
    for (; !added_.empty(); added_.pop_front())
      guards_[next[added_.front().first]++] = std::move(added_.front().second);
    holders_.shrink_to_fit();
  }

  // The holders numbered in `wanted`, as a list, or else the name of a value that has changed.
  nb::object check(const nb::list& roots, const nb::list& wanted) {
    std::vector<nb::object> values(holders_.size());
    values[0] = roots;
    if (!added_.empty()) throw nb::value_error("the guards have not been sealed");
    for (std::size_t i = 0, first = 0; i < holders_.size(); first += holders_[i++].guards) {
      Holder& holder = holders_[i];
      holder.last_address = reinterpret_cast<const char*>(values[i].ptr());
      if (i + kHoldersAhead < holders_.size()) prefetch(holders_[i + kHoldersAhead]);
      const std::span<Guard> guards(guards_.data() + first, holder.guards);
      const std::uint64_t version = holder.has_probe ? 0 : version_of(values[i].ptr());
      if (version != 0 && version == holder.passed_version) {
        for (std::size_t j = 0, left = holder.links; left > 0; ++j) {
          const Guard& guard = guards[j];
          if (!guard.is_link()) continue;
          --left;
          if (guard.opens != 0) {
            values[guard.opens] = nb::borrow(guard.last);
          } else if (!passes(guard, guard.last, values)) {
            return name_in(holder, guard.key);
          }
        }
        continue;
      }
      holder.passed_version = 0;
      for (Guard& guard : guards) {
        nb::object value = fetch(guard, values[i].ptr());
        if (!passes(guard, value.ptr(), values)) return name_in(holder, guard.key);
        guard.last = value.ptr();
        if (guard.opens != 0) values[guard.opens] = std::move(value);
      }
      holder.passed_version = version;
    }
    nb::list found;
    for (const nb::handle number : wanted) found.append(values.at(nb::cast<std::size_t>(number)));
    return found;
  }

  std::size_t size() const { return guards_.size() + added_.size(); }

 private:
  // A training step evicts these objects from the CPU's cache, so they are prefetched. The distance
  // is an estimate.
  static constexpr std::size_t kHoldersAhead = 48;
  static void prefetch(const Holder& holder) {
    // Python keeps the pointer to an object's attributes just before it.
    constexpr int kHeaderBytes = 32;
    if (holder.last_address == nullptr) return;
    __builtin_prefetch(holder.last_address - kHeaderBytes);
    __builtin_prefetch(holder.last_address + kHeaderBytes - 1);
  }

  static nb::object name_in(const Holder& holder, const nb::object& key) {
    const bool is_telling = PyUnicode_Check(key.ptr()) && !key.equal(nb::str("cell_contents"));
    return is_telling ? key : holder.name;
  }

  std::vector<Holder> holders_{{.name = nb::str("")}};
  // The sealed guards, in the order of their holders, and the unsealed ones, with their holders.
  std::vector<Guard> guards_;
  std::deque<std::pair<std::size_t, Guard>> added_;
};

// Changing any one word always changes the hash. Four independent chains keep the multiplier busy.
std::uint64_t hash_bytes(const char* bytes, std::size_t count) {
  const auto mixed = [](std::uint64_t hash, std::uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash = (hash ^ (hash >> 32)) * 0xD6E8FEB86659FD93;
    return hash ^ (hash >> 29);
  };
  std::array<std::uint64_t, 4> chains{1, 2, 3, 4};
  const auto absorb = [&](const char* block, std::size_t length) {
    std::array<std::uint64_t, 4> words{};
    std::memcpy(words.data(), block, length);
    for (std::size_t i = 0; i < chains.size(); ++i) chains[i] = mixed(chains[i], words[i]);
  };
  std::size_t done = 0;
  for (; done + sizeof chains <= count; done += sizeof chains) absorb(bytes + done, sizeof chains);
  if (done < count) absorb(bytes + done, count - done);
  std::uint64_t hash = count;
  for (const std::uint64_t chain : chains) hash = mixed(hash, chain);
  return hash;
}

std::uint64_t digest(nb::handle array) {
  struct Borrowed : Py_buffer {
    ~Borrowed() { PyBuffer_Release(this); }
  } view{};
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
  const auto count = static_cast<std::size_t>(view.len);
  if (PyBuffer_IsContiguous(&view, 'A') != 0) {
    return hash_bytes(static_cast<const char*>(view.buf), count) +
           PyBuffer_IsContiguous(&view, 'C');
  }
  std::vector<char> copy(count);
  if (PyBuffer_ToContiguous(copy.data(), &view, view.len, 'C') != 0) throw nb::python_error();
  return hash_bytes(copy.data(), count) + 1;
}

}  // namespace

void bind_trace_guards(nb::module_& m) {
  nb::enum_<Reach>(m, "Reach")
      .value("ITSELF", Reach::Itself)
      .value("ITEM", Reach::Item)
      .value("POSITION", Reach::Position)
      .value("ATTRIBUTES", Reach::Attributes)
      .value("ATTRIBUTE", Reach::Attribute)
      .value("REFERENT", Reach::Referent)
      .value("PROBE", Reach::Probe);
  nb::enum_<Expect>(m, "Expect")
      .value("ABSENT", Expect::Absent)
      .value("EQUAL", Expect::Equal)
      .value("SAME", Expect::Same)
      .value("TYPE", Expect::Type)
      .value("ALIAS", Expect::Alias)
      .value("LENGTH", Expect::Length)
      .value("ITEMS", Expect::Items)
      .value("KEYS", Expect::Keys)
      .value("NAMES", Expect::Names);
  nb::class_<Guards>(m, "Guards")
      .def(nb::init<>())
      .def("add", &Guards::add, "holder"_a, "reach"_a, "key"_a.none(), "expect"_a,
           "expected"_a.none(), "opens"_a = false)
      .def("seal", &Guards::seal)
      .def("check", &Guards::check, "roots"_a, "wanted"_a,
           nb::sig("def check(self, roots: list[typing.Any], wanted: list[int]) "
                   "-> list[typing.Any] | str"))
      .def("__len__", &Guards::size);
  m.def("digest", &digest, "array"_a, "A hash of the bytes of an array.");
}

}  // namespace steppe::python
