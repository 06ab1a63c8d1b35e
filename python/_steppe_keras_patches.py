"""Every patch that steppe makes to Keras and keras-hub, with its reason and its releases.

`_steppe_keras_hook` applies `PATCHES` as Keras is imported, and fails if a target has gone. This
module is read before Keras is, so it names each change and imports none. `TF_PATCHES` lists what
`steppe.tf` changes besides, for programs that are written for TensorFlow.

Each reason says what Keras does without the patch. Overrides in the backend's own base classes,
`BackendLayer`, `Trainer` and `Variable`, are Keras's intended way in, and are not listed.
"""

from typing import NamedTuple

# The kinds of patch, which say what a row's `change` is. A function is named by its module in
# `keras_steppe.src.amendments`, or is the hook's own if it has no module.
BRANCH = "branch"  # A statement, which replaces the `raise` that ends a chain of backend names.
DEFER = "defer"  # A package that is imported on first use. If empty, the module itself is.
MODULE = "module"  # A function that gets the module, once that is loaded.
CLASS = "class"  # A function that gets the targets' class, as that is defined.
METHOD = "method"  # A function that gets each target as its class is defined, and returns another.
HUB = "hub"  # A function that gets every layer class of keras-hub, and so reaches overrides too.
TF = "tf"  # The module of `steppe.tf` that replaces the targets.
TF_ADD = "tf add"  # The module of `steppe.tf` that adds the targets to existing classes.

OLD, NEW, BOTH = ("3.15",), ("3.16",), ("3.15", "3.16")


class Patch(NamedTuple):
    kind: str
    module: str
    targets: str  # Attributes of the module, with spaces between them.
    change: str
    releases: tuple[str, ...]  # The Keras releases that need it. Later ones count as the newest.
    reason: str
    after: str = ""  # A module to wait for, if `module` is loaded before the backend can be.


_LAYERS = "keras.src.layers"
_IMAGES = "keras.src.layers.preprocessing.image_preprocessing"
_WITH_LORA = (
    (f"{_LAYERS}.core.dense", "Dense"),
    (f"{_LAYERS}.core.einsum_dense", "EinsumDense"),
    (f"{_LAYERS}.core.embedding", "Embedding"),
    (f"{_LAYERS}.convolutional.base_conv", "BaseConv"),
)
_SLOW = "Slows `import keras` for a feature that few programs use."
_ASKS = "Imports TensorFlow only to see that a value is not its own."
_DROPS_MASK = "Drops its mask, so that later layers count the padding."
_BACKWARDS = "`go_backwards` reverses the outputs, but not their mask."
_CARRIED = "Has no place for an adapter that a quantised layer loads but has no room for."
_FLOAT8 = "Casts to float8, and steppe has no such tensors."
_FLOAT64 = "Normalises float64 in float32."

# fmt: off
PATCHES = (
    # Finding the backend. The two functions are the hook's own.
    Patch(MODULE, "keras.src.backend.config", "PLUGGABLE_BACKENDS", "_list_backend", NEW,
          "Loads only the backends on this list."),
    Patch(MODULE, "keras.src.utils.backend_utils",
          "DynamicBackend.set_backend DynamicBackend.__getattr__", "_extend_dynamic_backend", OLD,
          "Preprocessing layers know their backends by name."),
    Patch(BRANCH, "keras.src.backend", "", "from keras_steppe.src.flat_namespace import *", OLD,
          "Refuses an unknown backend."),
    Patch(BRANCH, f"{_LAYERS}.layer", "", "from keras_steppe.src.layer import BackendLayer", OLD,
          "Refuses an unknown backend."),
    Patch(BRANCH, "keras.src.models.model", "", "from keras_steppe.src.trainer import Trainer", OLD,
          "Refuses an unknown backend."),
    Patch(BRANCH, "keras.src.export.saved_model", "",
          "from keras.src.export.saved_model_export_archive import "
          "SavedModelExportArchive as BackendSavedModelExportArchive", OLD,
          "Refuses an unknown backend."),

    # Start-up
    Patch(DEFER, "keras.src.callbacks.orbax_checkpoint", "", "jax", BOTH, _SLOW),
    Patch(DEFER, "keras.src.callbacks.remote_monitor", "", "requests", BOTH, _SLOW),
    Patch(DEFER, "keras.src.saving.file_editor", "", "IPython", BOTH, _SLOW),
    Patch(DEFER, "keras.src.trainers.data_adapters.array_slicing", "", "pandas", BOTH, _SLOW),
    Patch(DEFER, "keras.src.utils.audio_dataset_utils", "", "scipy", BOTH, _SLOW),
    Patch(DEFER, "keras.src.visualization.draw_bounding_boxes", "", "cv2", BOTH, _SLOW),
    Patch(DEFER, "keras.src.visualization.plot_bounding_box_gallery", "", "matplotlib", BOTH,
          _SLOW),
    Patch(DEFER, "keras.src.visualization.plot_image_gallery", "", "matplotlib", BOTH, _SLOW),
    Patch(DEFER, "keras.wrappers", "", "", BOTH, _SLOW),
    Patch(MODULE, "keras.src.utils.rng_utils", "tf", "lazy_tensorflow.seed_later", BOTH,
          "Imports TensorFlow only to seed it.", after="keras.utils"),
    Patch(MODULE, "keras.src.backend.common.standardization", "tf", "lazy_tensorflow.amend", NEW,
          _ASKS, after="keras.utils"),
    Patch(MODULE, f"{_LAYERS}.preprocessing.discretization", "tf", "lazy_tensorflow.amend", BOTH,
          _ASKS, after="keras.utils"),
    Patch(MODULE, f"{_LAYERS}.preprocessing.normalization", "tf", "lazy_tensorflow.amend", BOTH,
          _ASKS, after="keras.utils"),
    Patch(MODULE, "keras.src.saving.serialization_lib", "tf", "lazy_tensorflow.amend", BOTH,
          _ASKS, after="keras.utils"),

    # Files
    Patch(MODULE, "keras.src.saving.saving_lib",
          "save_model save_weights_only H5IOStore._get_h5_file", "saving.amend", BOTH,
          "Writes straight over the earlier file, from every rank."),
    Patch(MODULE, "keras.src.legacy.saving.legacy_h5_format",
          "save_model_to_hdf5 load_model_from_hdf5", "legacy_h5.amend", BOTH,
          "Writes straight over the earlier file, and loses the optimizer's state."),
    Patch(MODULE, "keras.src.saving.serialization_lib",
          "_retrieve_class_or_fn serialize_keras_object deserialize_keras_object",
          "serialization.amend", BOTH,
          "Loads PyTorch's optimizers, and forgets how inner layers are quantised, adapted, frozen "
          "or shared."),
    Patch(MODULE, "keras.src.legacy.saving.saving_utils", "model_metadata model_from_config",
          "legacy_h5.with_layer_states", BOTH,
          "Forgets how inner layers are quantised, adapted or frozen."),
    Patch(MODULE, "keras.src.saving.saving_lib", "_serialize_model_as_json", "shared_layers.amend",
          BOTH, "Loses the mark of a layer that nested models share."),
    Patch(METHOD, f"{_LAYERS}.core.dense", "Dense._get_kernel_with_merged_lora",
          "quantised_layers.with_zero_points", OLD, "Saves no zero points."),
    Patch(METHOD, f"{_LAYERS}.core.einsum_dense", "EinsumDense._get_kernel_with_merged_lora",
          "quantised_layers.with_zero_points", OLD, "Saves no zero points."),
    Patch(METHOD, "keras.src.models.model", "Model.quantize",
          "quantised_layers.checking_structure_first", OLD,
          "Refuses GPTQ or AWQ without a layer structure only after changing the layers."),
    Patch(MODULE, "keras.src.models.model", "Model.export", "export.amend", BOTH,
          "Has no format that this backend can write."),

    # LoRA and float8
    Patch(MODULE, "keras.src.saving.saving_lib", "_save_state _load_state", "lora.amend", BOTH,
          "Saves only merged weights, which for quantised ones changes the outputs."),
    *(Patch(METHOD, module, f"{name}.load_own_variables", "lora.keeping_first_factor", BOTH,
            "Zeroes both factors, which then never train.") for module, name in _WITH_LORA),
    *(Patch(METHOD, module, f"{name}.enable_lora", "lora.continuing_from_files", BOTH,
            "Refuses a layer whose adapter came from a file.") for module, name in _WITH_LORA),
    Patch(METHOD, f"{_LAYERS}.layer", "Layer.quantized_call", "lora.with_carried_adapter", BOTH,
          _CARRIED),
    Patch(METHOD, f"{_LAYERS}.layer", "Layer.set_weights", "lora.taking_carried_factors", BOTH,
          _CARRIED),
    *(Patch(METHOD, module, f"{name}.save_own_variables", "lora.with_carried_adapter", BOTH,
            _CARRIED) for module, name in _WITH_LORA[:3]),
    Patch(METHOD, f"{_LAYERS}.core.reversible_embedding", "ReversibleEmbedding.build",
          "lora.enabling_last", BOTH, "Fails with a `lora_rank` if the weights are untied."),
    Patch(MODULE, "keras.src.quantizers.quantizers", "quantize_and_dequantize", "float8.amend",
          OLD, _FLOAT8),
    Patch(MODULE, "keras.src.quantizers.float8_scaling", "quantize_and_dequantize", "float8.amend",
          NEW, _FLOAT8),
    *(Patch(METHOD, module, f"{name}.quantize {name}.enable_lora", "float8.refusing_lora", OLD,
            "Refuses float8 with LoRA too late.") for module, name in _WITH_LORA[:2]),

    # Training
    Patch(MODULE, "keras.src.callbacks.backup_and_restore",
          "BackupAndRestore.on_train_begin BackupAndRestore.on_train_end "
          "BackupAndRestore._save_model", "backup.amend", BOTH,
          "A kill can tear the backup, which also lacks the random generators."),
    Patch(MODULE, "keras.src.callbacks.tensorboard", "TensorBoard.__init__", "tensorboard.amend",
          BOTH, "Refuses `profile_batch` on an unknown backend. Also sets `backend.tensorboard`."),
    Patch(MODULE, "keras.src.utils.io_utils", "print_msg", "printing.amend", BOTH,
          "Every rank would print.", after="keras.src.callbacks.progbar_logger"),
    Patch(MODULE, "keras.src.optimizers.base_optimizer",
          "BaseOptimizer.apply BaseOptimizer.build BaseOptimizer._backend_apply_gradients "
          "BaseOptimizer.__init_subclass__", "optimizers.amend", BOTH,
          "An update can be left half done, and accumulation passes over whole tables."),
    Patch(MODULE, "keras.src.trainers.data_adapters.torch_data_loader_adapter",
          "TorchDataLoaderAdapter.get_numpy_iterator", "torch_loader.amend", OLD,
          "Makes a tuple of every batch, even of a tensor or a dict."),

    # Losses and metrics
    Patch(MODULE, "keras.src.losses.loss",
          "Loss.__call__ Loss.__init_subclass__ reduce_weighted_values", "losses.amend", BOTH,
          "Masks are lost or don't fit, another library can cut the gradient of any loss's "
          "`call`, and eager calls are slow."),
    Patch(METHOD, "keras.src.losses.losses", "LossFunctionWrapper.call",
          "losses.with_overlap_of_unmasked_steps", BOTH, "Dice and Tversky count the padding."),
    Patch(MODULE, "keras.src.metrics.metric", "Metric.__init_subclass__", "metrics.amend", BOTH,
          "Eager updates are slow. This hook also applies the patches of metrics below."),
    Patch(CLASS, "keras.src.metrics.reduction_metrics", "MeanMetricWrapper.update_state",
          "metrics.fit_mask", BOTH, "Fails on a mask if there is one value for a sequence."),
    Patch(METHOD, "keras.src.metrics.confusion_metrics",
          "AUC.update_state Precision.update_state Recall.update_state "
          "SensitivitySpecificityBase.update_state _ConfusionMatrixConditionCount.update_state",
          "metrics.masking_elements", BOTH, "Counts the padding."),
    Patch(METHOD, "keras.src.metrics.regression_metrics", "RootMeanSquaredError.update_state",
          "metrics.masking_elements", BOTH, "Counts the padding."),
    Patch(METHOD, "keras.src.metrics.iou_metrics", "BinaryIoU.update_state",
          "metrics.masking_elements", BOTH, "Counts the padding."),
    Patch(METHOD, "keras.src.metrics.iou_metrics", "_IoUBase.update_state",
          "metrics.masking_labels", BOTH, "Counts the padding."),
    Patch(METHOD, "keras.src.metrics.iou_metrics", "_IoUBase.__init__",
          "metrics.counting_in_64_bits", BOTH, "Its int32 counts wrap."),

    # Precision
    Patch(MODULE, "keras.src.dtype_policies.dtype_policy", "DTypePolicy.convert_input",
          "policies.amend", BOTH, "Converts to float64 by way of float32."),
    Patch(MODULE, "keras.src.backend", "result_type", "normalization.amend", OLD, _FLOAT64,
          after="keras.src.ops.nn"),
    Patch(MODULE, "keras.src.ops.nn", "result_type", "normalization.amend", NEW, _FLOAT64),
    Patch(MODULE, f"{_LAYERS}.normalization.batch_normalization", "result_type",
          "normalization.amend", NEW, _FLOAT64),
    Patch(MODULE, f"{_LAYERS}.normalization.group_normalization", "result_type",
          "normalization.amend", NEW, _FLOAT64),
    Patch(METHOD, f"{_LAYERS}.layer", "Layer.input_dtype", "inputs.with_dtype_of_sublayers", BOTH,
          "Rounds what it hands to float64 sublayers."),
    Patch(METHOD, "keras.src.models.sequential", "Sequential.input_dtype",
          "inputs.with_dtype_of_readers", BOTH, "Rounds ids and float64 data."),
    Patch(METHOD, "keras.src.models.functional", "Functional._convert_inputs_to_tensors",
          "inputs.without_needless_rounding", BOTH, "Rounds ids and float64 data."),
    Patch(METHOD, f"{_LAYERS}.core.embedding", "Embedding.call", "inputs.with_unsigned_ids_whole",
          BOTH, "Wraps large unsigned ids."),

    # Every layer
    Patch(METHOD, f"{_LAYERS}.layer", "Layer.__call__", "layers.replaying", BOTH,
          "An eager call spends its time in Python."),
    Patch(METHOD, f"{_LAYERS}.layer", "Layer._get_call_context", "layers.noting_calls", BOTH,
          "A replay must know what a call leaves on its layers."),
    Patch(METHOD, f"{_LAYERS}.layer", "Layer._get_own_losses", "layers.refusing_old_losses", BOTH,
          "A replay must not take the losses of an earlier call for constants."),
    Patch(METHOD, f"{_LAYERS}.layer", "Layer._get_regularization_losses",
          "layers.refusing_cut_regularizers", BOTH, "Another library can cut the gradient."),
    Patch(METHOD, f"{_LAYERS}.layer", "Layer.add_loss", "layers.refusing_cut_losses", BOTH,
          "Another library can cut the gradient."),

    # Masks
    Patch(METHOD, f"{_LAYERS}.rnn.rnn", "RNN.__init__", "padding.passing_masks_on", NEW,
          _DROPS_MASK),
    Patch(METHOD, f"{_LAYERS}.rnn.bidirectional", "Bidirectional.__init__",
          "padding.passing_masks_on", NEW, _DROPS_MASK),
    Patch(METHOD, f"{_LAYERS}.rnn.time_distributed", "TimeDistributed.__init__",
          "padding.passing_masks_on", NEW, _DROPS_MASK),
    Patch(METHOD, f"{_LAYERS}.rnn.rnn", "RNN.compute_mask", "padding.in_order_of_outputs", BOTH,
          _BACKWARDS),
    Patch(METHOD, f"{_LAYERS}.rnn.conv_lstm", "ConvLSTM.compute_mask",
          "padding.in_order_of_outputs", BOTH, _BACKWARDS),
    Patch(METHOD, f"{_LAYERS}.rnn.bidirectional", "Bidirectional.compute_mask",
          "padding.for_both_directions", BOTH, "Fails for a stateful layer that returns states."),
    Patch(METHOD, f"{_LAYERS}.attention.multi_head_attention", "MultiHeadAttention.call",
          "padding.leaving_masks_on_inputs", BOTH, "Deletes the masks of its inputs."),
    Patch(METHOD, f"{_LAYERS}.normalization.batch_normalization", "BatchNormalization.call",
          "padding.unmoved_by_padding_alone", BOTH, "A batch of padding moves the averages."),
    Patch(METHOD, f"{_LAYERS}.normalization.group_normalization", "GroupNormalization.call",
          "padding.with_moments_of_unmasked_steps", BOTH, "Counts the padding."),

    # Layers that would refuse the backend, not be traced, or be slow
    Patch(METHOD, f"{_LAYERS}.normalization.batch_normalization", "BatchNormalization.__init__",
          "normalization.accepting_synchronized", BOTH, "Refuses `synchronized=True`."),
    Patch(METHOD, f"{_LAYERS}.rnn.time_distributed", "TimeDistributed.call",
          "time_distributed.for_all_steps_at_once", BOTH, "Makes a small product for each step."),
    Patch(METHOD, f"{_IMAGES}.aug_mix", "AugMix._is_tracing", "image_layers.always_tracing", NEW,
          "Reads its random choice."),
    Patch(METHOD, f"{_IMAGES}.equalization", "Equalization._custom_histogram_fixed_width",
          "image_layers.with_static_histogram", BOTH,
          "Reads the values, or scans them for each bin."),
    Patch(METHOD, f"{_IMAGES}.equalization", "Equalization._apply_equalization",
          "image_layers.with_traceable_branch", OLD, "Reads the histogram on an unknown backend."),
    Patch(METHOD, f"{_IMAGES}.random_crop", "RandomCrop.transform_images",
          "image_layers.with_traceable_crop", BOTH, "Reads its random start."),
    Patch(METHOD, f"{_IMAGES}.random_crop", "RandomCrop._random_crop",
          "image_layers.with_traceable_crop", NEW, "Reads its random start."),

    # Layers that compute with TensorFlow
    Patch(METHOD, f"{_LAYERS}.preprocessing.feature_space", "FeatureSpace.__call__",
          "lookups.as_one_host_layer", BOTH, "Goes round the backend's `__call__`."),
    Patch(METHOD, f"{_LAYERS}.preprocessing.index_lookup",
          "IndexLookup.__init__ IndexLookup.set_vocabulary", "lookups.with_plain_vocabulary", BOTH,
          "Does not know steppe's tensors."),
    Patch(METHOD, f"{_LAYERS}.preprocessing.text_vectorization",
          "TextVectorization._apply_standardize_with_np_arrays", "lookups.standardizing_as_written",
          BOTH, "Gives arrays to a function that is written for TensorFlow."),
    Patch(METHOD, "keras.src.models.functional",
          "Functional._adjust_input_rank Functional._convert_inputs_to_tensors",
          "lookups.keeping_origins", BOTH, "Its casts hide which input a host layer reads."),

    # keras-hub 0.32, which imports on Keras 3.15 only. Later ones will need these on 3.16 too.
    Patch(MODULE, "keras_hub.src.utils.preset_utils",
          "KerasPresetLoader.get_backbone_kwargs KerasPresetLoader._resolve_dtype",
          "hub_saving.amend_presets", BOTH,
          "Writes over the saved policies of a quantised backbone, and fails on a mixed policy."),
    Patch(MODULE, "keras_hub.src.models.backbone", "Backbone.get_config Backbone.save_lora_weights",
          "hub_saving.amend_backbone", BOTH,
          "Loses a quantised model's dtype, and knows no adapters that came from a file."),
    Patch(MODULE, "keras_hub.src.models.task", "Task.get_compile_config Task.compile_from_config",
          "hub_saving.amend_task", BOTH, "Loads a task without its optimizer, loss and sampler."),
    Patch(HUB, "keras_hub.src.models.backbone", "Backbone.from_preset", "hub.amend", BOTH,
          "Draws weights that it then loads."),
    Patch(HUB, "keras_hub.src.models.task", "Task.from_preset", "hub.amend", BOTH,
          "Draws weights that it then loads."),
    Patch(HUB, "keras_hub.src.models.causal_lm", "CausalLM.make_generate_function", "hub.amend",
          BOTH, "Compiles generation only for the backends that it names."),
    Patch(HUB, "keras_hub.src.models.gpt2.gpt2_causal_lm",
          "GPT2CausalLM.generate_step GPT2CausalLM.call_with_cache", "hub.amend", BOTH,
          "Fills the cache beyond the prompt, as do the others in `prefill.MODELS`."),
    Patch(HUB, "keras_hub.src.layers.preprocessing.preprocessing_layer",
          "PreprocessingLayer._check_quantize_args", "hub.amend", BOTH,
          "`quantize` refuses a model whose tokenizer has not run yet."),
)

_OPTIMIZER = "keras.src.optimizers.base_optimizer"
_SCALER = "keras.src.optimizers.loss_scale_optimizer"
_TRAINER = "keras_steppe.src.trainer"
_VARIABLE = "keras_steppe.src.variable"
_DATASETS = "image_dataset_from_directory text_dataset_from_directory timeseries_dataset_from_array"
_PLAIN_TENSORS = "Returns tensors without TensorFlow's attributes and operators."
_REAL_DATASETS = "Returns TensorFlow's own data sets."
_SUMS = "Does not add up the replicas' parts under `Strategy.run`."
_KERAS_2 = "Keras 3 has dropped these names."
_SCALES = "Lacks Keras 2's loss scaling, in which the caller unscales the gradients."

TF_PATCHES = (
    # Tensors and variables
    Patch(TF, f"{_LAYERS}.layer", "Layer.__call__", "_plain_tensors", BOTH, _PLAIN_TENSORS),
    Patch(TF, "keras.src.losses.loss", "Loss.__call__", "_plain_tensors", BOTH, _PLAIN_TENSORS),
    Patch(TF, _VARIABLE, "Variable.shape Variable.numpy", "_plain_tensors", BOTH,
          "Gives a tuple for a TensorShape, and an array for a scalar."),
    Patch(TF_ADD, _VARIABLE, "Variable.get_shape Variable.set_shape Variable.ref Variable.device",
          "_plain_tensors", BOTH, "Lacks these members of TensorFlow's variables."),
    Patch(TF, _VARIABLE, "Variable._state", "train._restoration", BOTH,
          "A checkpoint must restore a variable that is made later before its first use."),

    # Keras 2's spellings
    Patch(TF, "keras.src.activations", "get", "keras._keras2", BOTH,
          "Cannot save an activation from `tf.nn` by name."),
    Patch(TF, "keras.src.models.sequential", "Sequential.__init__", "keras._keras2", BOTH,
          "Refuses a single layer in place of a list."),
    Patch(TF, _TRAINER, "Trainer.fit Trainer.evaluate Trainer.predict", "keras._keras2", BOTH,
          "Refuses `workers` and the related arguments."),
    Patch(TF, _OPTIMIZER,
          "BaseOptimizer.__init__ BaseOptimizer.apply_gradients "
          "BaseOptimizer._check_variables_are_known", "keras._keras2", BOTH,
          "Refuses Keras 2's arguments, and variables that it was not built for."),
    Patch(TF_ADD, _TRAINER, "Trainer.compiled_loss Trainer.compiled_metrics Trainer.reset_states",
          "keras._keras2", BOTH, _KERAS_2),
    Patch(TF_ADD, "keras.src.metrics.metric", "Metric.reset_states", "keras._keras2", BOTH,
          _KERAS_2),
    Patch(TF_ADD, _OPTIMIZER, "BaseOptimizer.minimize BaseOptimizer.lr", "keras._keras2", BOTH,
          _KERAS_2),
    Patch(TF, _SCALER,
          "LossScaleOptimizer.__init__ LossScaleOptimizer.scale_loss LossScaleOptimizer.apply "
          "LossScaleOptimizer._stateful_handle_non_finite_grads "
          "LossScaleOptimizer._stateless_handle_non_finite_grads", "keras._loss_scaling", BOTH,
          _SCALES),
    Patch(TF_ADD, _SCALER,
          "LossScaleOptimizer.get_scaled_loss LossScaleOptimizer.get_unscaled_gradients "
          "LossScaleOptimizer.loss_scale LossScaleOptimizer._given_unscaled",
          "keras._loss_scaling", BOTH, _SCALES),
    Patch(TF, "keras.src.trainers.trainer", "Trainer.compile", "keras._loss_scaling", OLD,
          "Ignores the loss scale of Keras 2's `Policy`."),
    Patch(TF, "keras.src.trainers.trainer", "BaseTrainer.compile", "keras._loss_scaling", NEW,
          "Ignores the loss scale of Keras 2's `Policy`."),

    # What Keras does only on its TensorFlow backend
    Patch(TF, f"{_LAYERS}.preprocessing.text_vectorization", "TextVectorization.__init__",
          "keras._ragged_text", BOTH, "Refuses `ragged=True`."),
    Patch(TF, "keras.src.utils.backend_utils", "convert_tf_tensor", "keras._ragged_text", BOTH,
          "Converts a ragged result to the backend's tensors."),
    Patch(TF, "keras.src.models.model", "Model.export", "saved_model._keras_export", BOTH,
          "Writes no saved model."),
    Patch(TF, _OPTIMIZER, "BaseOptimizer.apply", "distribute._mirroring", BOTH, _SUMS),
    Patch(TF, _SCALER, "LossScaleOptimizer.apply", "distribute._mirroring", BOTH, _SUMS),
    Patch(TF, _VARIABLE, "Variable._direct_assign", "distribute._mirroring", BOTH, _SUMS),

    # Under `steppe run`, for programs that import these from `keras` itself
    Patch(TF, "keras.callbacks", "TensorBoard", "_imports", BOTH,
          "Imports TensorFlow to write its summaries."),
    Patch(TF, "keras.utils", f"{_DATASETS} audio_dataset_from_directory split_dataset", "_imports",
          BOTH, _REAL_DATASETS),
    Patch(TF, "keras.preprocessing", _DATASETS, "_imports", BOTH, _REAL_DATASETS),
)
# fmt: on
