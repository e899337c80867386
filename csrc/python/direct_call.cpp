// A short way from Python to the dispatcher.
//
// torch.ops spends about three microseconds on a sampler's dozen arguments, which is more than all
// of torch.randn takes. This converts arguments of the plainest types itself, and declines others.
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/Device.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/python_strings.h>

#include <bitset>

#include "python/parts.h"

namespace paddle_rng::python {
namespace {

bool read_integer(PyObject* object, int64_t& value) {
  if (!PyLong_CheckExact(object)) return false;
  int overflow;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0;
}

// The two usual names skip torch's parser, which takes a thirtieth of a small call.
std::optional<c10::Device> device_named(PyObject* name) {
  if (PyUnicode_CompareWithASCIIString(name, "cpu") == 0) return at::kCPU;
  if (PyUnicode_CompareWithASCIIString(name, "cuda") == 0) return at::kCUDA;
  try {
    return c10::Device(THPUtils_unpackString(name));
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

// False if the object is not of the exact Python type for that kind.
bool convert(PyObject* object, c10::TypeKind kind, c10::IValue& argument) {
  using enum c10::TypeKind;
  const auto set = [&](auto&& value) {
    argument = std::forward<decltype(value)>(value);
    return true;
  };
  int64_t integer;
  if (kind == TensorType && THPVariable_CheckExact(object)) return set(THPVariable_Unpack(object));
  if (kind == SymIntType && read_integer(object, integer)) return set(integer);
  if (kind == FloatType && PyFloat_CheckExact(object)) return set(PyFloat_AS_DOUBLE(object));
  if (kind == FloatType && read_integer(object, integer)) return set(double(integer));
  if (kind == BoolType && PyBool_Check(object)) return set(object == Py_True);
  if (kind == StringType && PyUnicode_CheckExact(object)) {
    return set(THPUtils_unpackString(object));
  }
  if (kind == ScalarTypeType && THPDtype_Check(object)) {
    return set(reinterpret_cast<THPDtype*>(object)->scalar_type);
  }
  if (kind == DeviceObjType && THPDevice_Check(object)) {
    return set(reinterpret_cast<THPDevice*>(object)->device);
  }
  if (kind == DeviceObjType && PyUnicode_CheckExact(object)) {
    const std::optional<c10::Device> device = device_named(object);
    return device && set(*device);
  }
  if (kind == GeneratorType && PyObject_TypeCheck(object, (PyTypeObject*)THPGeneratorClass)) {
    return set(reinterpret_cast<THPGenerator*>(object)->cdata);
  }
  // The samplers' lists are all of integers.
  if (kind == ListType && (PyTuple_Check(object) || PyList_Check(object))) {
    c10::List<int64_t> integers;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
      if (!read_integer(PySequence_Fast_GET_ITEM(object, i), integer)) return false;
      integers.push_back(integer);
    }
    return set(std::move(integers));
  }
  return false;
}

class DirectCall {
 public:
  DirectCall(const std::string& name, py::object fallback)
      : op_(c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "")),
        fallback_(std::move(fallback)) {
    for (const c10::Argument& argument : op_.schema().arguments()) {
      const auto optional = argument.real_type()->cast<c10::OptionalType>();
      const auto type = optional ? optional->getElementType() : argument.real_type();
      required_[parameters_.size()] = !argument.default_value();
      defaults_.push_back(argument.default_value().value_or(c10::IValue()));
      parameters_.push_back(
          {PyUnicode_InternFromString(argument.name().c_str()), type->kind(), optional != nullptr});
    }
  }

  static PyObject* attempt(PyObject* self, PyObject* const* pair, Py_ssize_t count) {
    HANDLE_TH_ERRORS
    TORCH_CHECK_TYPE(count == 2 && PyTuple_Check(pair[0]) && PyDict_Check(pair[1]),
                     "expected a tuple and a dict");
    if (PyObject* result = of(self).run(pair[0], pair[1])) return result;
    Py_RETURN_NONE;
    END_HANDLE_TH_ERRORS
  }

  static PyObject* call(PyObject* self, PyObject* args, PyObject* kwargs) {
    HANDLE_TH_ERRORS
    if (PyObject* result = of(self).run(args, kwargs)) return result;
    return PyObject_Call(of(self).fallback_.ptr(), args, kwargs);
    END_HANDLE_TH_ERRORS
  }

 private:
  struct Parameter {
    PyObject* name;
    c10::TypeKind kind;
    bool is_optional;
  };

  static const DirectCall& of(PyObject* capsule) {
    return *static_cast<DirectCall*>(PyCapsule_GetPointer(capsule, nullptr));
  }

  // The operator's result, or null if an argument or a mode needs torch's own way.
  PyObject* run(PyObject* args, PyObject* kwargs) const {
    const Py_ssize_t positional = PyTuple_GET_SIZE(args);
    if (at::impl::torch_function_mode_enabled() || positional > std::ssize(parameters_)) {
      return nullptr;
    }
    torch::jit::Stack stack = defaults_;
    auto missing = required_;
    const auto take = [&](Py_ssize_t place, PyObject* object) {
      missing[place] = false;
      if (object != Py_None) return convert(object, parameters_[place].kind, stack[place]);
      stack[place] = c10::IValue();
      return parameters_[place].is_optional;
    };
    for (Py_ssize_t place = 0; place < positional; ++place) {
      if (!take(place, PyTuple_GET_ITEM(args, place))) return nullptr;
    }
    PyObject *name, *object;
    for (Py_ssize_t next = 0; kwargs && PyDict_Next(kwargs, &next, &name, &object);) {
      // Python interns the keywords in a program's text, so their addresses can be compared.
      const auto place =
          std::ranges::find(parameters_, name, &Parameter::name) - parameters_.begin();
      if (place == std::ssize(parameters_) || place < positional || !take(place, object))
        return nullptr;
    }
    if (missing.any()) return nullptr;
    {
      const py::gil_scoped_release release;
      op_.callBoxed(stack);
    }
    PyObject* result = THPVariable_Wrap(std::move(stack[0]).toTensor());
    if (!result) throw python_error();
    return result;
  }

  c10::OperatorHandle op_;
  py::object fallback_;
  std::vector<Parameter> parameters_;
  torch::jit::Stack defaults_;
  std::bitset<64> required_;
};

}  // namespace

py::tuple direct_calls(const std::string& name, py::object fallback) {
  static PyMethodDef methods[] = {
      {"attempt", PyCFunction(reinterpret_cast<void*>(DirectCall::attempt)), METH_FASTCALL},
      {"call", PyCFunction(reinterpret_cast<void*>(DirectCall::call)),
       METH_VARARGS | METH_KEYWORDS}};
  const py::capsule self(new DirectCall(name, std::move(fallback)));  // Lives as the operator does.
  const auto bind = [&](PyMethodDef& method) {
    return py::reinterpret_steal<py::object>(PyCFunction_New(&method, self.ptr()));
  };
  return py::make_tuple(bind(methods[0]), bind(methods[1]));
}

}  // namespace paddle_rng::python
