// steppe.image.
#include "steppe/image.h"

#include <nanobind/stl/string.h>

#include "choices.h"
#include "convert.h"
#include "module.h"

namespace steppe::python {
namespace {

using image::Interpolation;

Interpolation interpolation_named(const char* op, const char* argument, const std::string& name) {
  using enum Interpolation;
  // clang-format off
  return choice_named<Interpolation>(op, argument, name, {
      {"nearest", Nearest}, {"linear", Linear}, {"bilinear", Linear}, {"trilinear", Linear},
      {"cubic", Cubic}, {"bicubic", Cubic}, {"tricubic", Cubic},
      {"lanczos3", Lanczos3}, {"lanczos5", Lanczos5}});
  // clang-format on
}

image::Sampling sampling_named(const char* op, const std::string& interpolation,
                               const std::string& fill_mode, const Operand& fill_value) {
  using enum image::FillMode;
  // clang-format off
  return {choice_named<Interpolation>(op, "interpolation", interpolation, {
              {"nearest", Interpolation::Nearest}, {"bilinear", Interpolation::Linear}}),
          choice_named<image::FillMode>(op, "fill_mode", fill_mode, {
              {"constant", Constant}, {"nearest", Nearest}, {"wrap", Wrap}, {"mirror", Mirror},
              {"reflect", Reflect}}),
          fill_value};
  // clang-format on
}

Tensor resize_images(const Tensor& images, const Shape& size, const std::string& interpolation,
                     bool antialias, bool crop, bool pad, const Operand& fill_value,
                     const std::string& format) {
  using enum image::Aspect;
  if (crop && pad) {
    throw ValueError("resize: give crop_to_aspect_ratio or pad_to_aspect_ratio, not both");
  }
  const image::Aspect unless_cropped = pad ? Pad : Stretch;
  return image::resize(
      images, size,
      {interpolation_named("resize", "interpolation", interpolation), antialias,
       crop ? Crop : unless_cropped, fill_value, data_format_named("resize", format)});
}

Tensor map_coordinates_of_order(const Tensor& x, const Tensor& coordinates, int order,
                                const std::string& fill_mode, const Operand& fill_value) {
  if (order != 0 && order != 1) {
    throw ValueError("map_coordinates: the order must be 0 or 1, not " + std::to_string(order));
  }
  const char* const interpolation = order == 0 ? "nearest" : "bilinear";
  return image::map_coordinates(
      x, coordinates, sampling_named("map_coordinates", interpolation, fill_mode, fill_value));
}

}  // namespace

void bind_image(nb::module_& m) {
  using Name = const std::string&;
  const auto bilinear = "interpolation"_a = "bilinear";
  const auto constant = "fill_mode"_a = "constant";
  const auto zero_fill = "fill_value"_a = 0;
  const auto channels_last = "data_format"_a = "channels_last";

  m.def("resize", &resize_images, "images"_a, "size"_a, bilinear, "antialias"_a = false,
        "crop_to_aspect_ratio"_a = false, "pad_to_aspect_ratio"_a = false, zero_fill,
        channels_last);
  m.def(
      "scale_and_translate",
      [](const Tensor& x, const Shape& shape, const Tensor& scale, const Tensor& translation,
         const std::vector<int>& axes, Name method, bool antialias) {
        return image::scale_and_translate(
            x, shape, scale, translation, axes,
            interpolation_named("scale_and_translate", "method", method), antialias);
      },
      "images"_a, "output_shape"_a, "scale"_a, "translation"_a, "spatial_dims"_a,
      "method"_a = "linear", "antialias"_a = true);

  m.def("map_coordinates", &map_coordinates_of_order, "inputs"_a, "coordinates"_a, "order"_a = 1,
        constant, zero_fill);
  m.def(
      "affine_transform",
      [](const Tensor& images, const Tensor& transform, Name interpolation, Name fill_mode,
         const Operand& fill_value, Name format) {
        const char* const op = "affine_transform";
        return image::affine_transform(images, transform,
                                       sampling_named(op, interpolation, fill_mode, fill_value),
                                       data_format_named(op, format));
      },
      "images"_a, "transform"_a, bilinear, constant, zero_fill, channels_last);
  m.def("homography", &image::homography, "start_points"_a, "end_points"_a);
  m.def(
      "perspective_transform",
      [](const Tensor& images, const Tensor& start, const Tensor& end, Name interpolation,
         Name fill_mode, const Operand& fill_value, Name format) {
        const char* const op = "perspective_transform";
        return image::perspective_transform(
            images, start, end, sampling_named(op, interpolation, fill_mode, fill_value),
            data_format_named(op, format));
      },
      "images"_a, "start_points"_a, "end_points"_a, bilinear, constant, zero_fill, channels_last);
  m.def(
      "elastic_transform",
      [](const Tensor& key, const Tensor& images, const Operand& alpha, const Operand& sigma,
         Name interpolation, Name fill_mode, const Operand& fill_value, Name format) {
        const char* const op = "elastic_transform";
        return image::elastic_transform(key, images, alpha, sigma,
                                        sampling_named(op, interpolation, fill_mode, fill_value),
                                        data_format_named(op, format));
      },
      "key"_a, "images"_a, "alpha"_a = 20.0, "sigma"_a = 5.0, bilinear, "fill_mode"_a = "reflect",
      zero_fill, channels_last);

  m.def(
      "gaussian_blur",
      [](const Tensor& images, const Shape& kernel_size, const Operand& sigma, Name format) {
        return image::gaussian_blur(images, kernel_size, sigma,
                                    data_format_named("gaussian_blur", format));
      },
      "images"_a, "kernel_size"_a = 3, "sigma"_a = 1.0, channels_last);
  const auto def_plain = [&](const char* name, decltype(&image::sobel_edges) op) {
    m.def(
        name,
        [name, op](const Tensor& images, Name format) {
          return op(images, data_format_named(name, format));
        },
        "images"_a, channels_last);
  };
  def_plain("sobel_edges", image::sobel_edges);
  def_plain("rgb_to_grayscale", image::rgb_to_grayscale);
  def_plain("rgb_to_hsv", image::rgb_to_hsv);
  def_plain("hsv_to_rgb", image::hsv_to_rgb);
}

}  // namespace steppe::python
