#include "callback.h"

#include <atomic>

#include "interpreter.h"

namespace steppe::python {
namespace {

// A reference that was dropped by a thread without the GIL.
struct Dropped {
  PyObject* object;
  Dropped* next;
};

// A list without a lock, so that a fork can never find one held.
std::atomic<Dropped*> dropped{nullptr};

int release_dropped(void* /*unused*/) {
  for (Dropped* entry = dropped.exchange(nullptr); entry != nullptr;) {
    const std::unique_ptr<Dropped> done(std::exchange(entry, entry->next));
    Py_DECREF(done->object);
  }
  return 0;
}

// The engine may hold a lock of its own here, so this must neither wait for the GIL nor run Python
// code. A pending call has the interpreter's main thread release the object.
void release_later(PyObject* object) {
  if (!nb::is_alive() || Py_IsInitialized() == 0) return;
  auto* entry = new Dropped{object, dropped.load()};
  Dropped* earlier = entry->next;
  while (!dropped.compare_exchange_weak(earlier, entry)) entry->next = earlier;
  if (earlier == nullptr) Py_AddPendingCall(release_dropped, nullptr);
}

}  // namespace

Tensors load_optional_tensors(nb::handle list) {
  Tensors tensors;
  for (const nb::handle item : list) tensors.push_back(item.is_none() ? Tensor() : to_tensor(item));
  return tensors;
}

TensorFunction keep_function(nb::object function) {
  // Pending calls may be late or lost, so empty the list here too.
  release_dropped(nullptr);
  const std::shared_ptr<PyObject> kept(function.release().ptr(), release_later);
  return [kept](const Tensors& arguments) {
    return with_gil([&] { return load_optional_tensors(nb::handle(kept.get())(arguments)); });
  };
}

}  // namespace steppe::python
