"""Each private name of torch's that this library uses, by the feature that needs it.

A name that is reached through an object, such as an operator's ``_schema``, is listed on an example
so that it is checked too. tests/package/test_private_names.py hides each name in turn.
"""

from .checked import PrivateNames

_SCHEMA = "torch:ops.aten.add.Tensor._schema"
_CONSTRUCTORS = "torch.utils._device:_device_constructors"
_TRANSLATOR = "torch._dynamo.symbolic_convert:InstructionTranslator"

DEFAULT_DEVICE = PrivateNames("torch.set_default_device", constructors=_CONSTRUCTORS)

SCRIPT = PrivateNames("torch.jit.script", compile_as="torch.jit._builtins:_register_builtin")

GENERATOR = PrivateNames(
    "pr.Generator",
    apply="torch.nn:Module._apply",
    load_from_state_dict="torch.nn:Module._load_from_state_dict",
    buffers="torch.nn:Module()._buffers",
    parameters="torch.nn:Module()._parameters",
)

# The last two are what a selective policy does with each operator, in each pass.
CHECKPOINT = PrivateNames(
    "torch.utils.checkpoint",
    forward_pass="torch.utils.checkpoint:_checkpoint_hook",
    run_and_save="torch.utils.checkpoint:_CachingTorchDispatchMode.__torch_dispatch__",
    rerun_unless_saved="torch.utils.checkpoint:_CachedTorchDispatchMode.__torch_dispatch__",
)

LOADER = PrivateNames(
    "PaddleDataLoader",
    get_iterator="torch.utils.data:DataLoader._get_iterator",
    IteratorWithWorkers="torch.utils.data.dataloader:_MultiProcessingDataLoaderIter",
)

READ_AHEAD = PrivateNames(
    "the data samplers",
    next_index="torch.utils.data.dataloader:_BaseDataLoaderIter._next_index",
)

VMAP = PrivateNames(
    "torch.vmap",
    add_batch_axis="torch._C._functorch:_add_batch_dim",
    unwrap_batched="torch._C._functorch:_unwrap_batched",
    innermost="torch._functorch.pyfunctorch:retrieve_current_functorch_interpreter",
    DispatchKey="torch._C:DispatchKey",
    DispatchKeySet="torch._C:DispatchKeySet",
    keys_excluded="torch._C:_ExcludeDispatchKeyGuard",
    schema=_SCHEMA,
)

# What tracing needs on import, to register its rules. `import torch` has loaded these modules.
MODES = PrivateNames(
    "torch.compile and torch.export",
    FakeTensorMode="torch._subclasses.fake_tensor:FakeTensorMode",
    FunctionalTensorMode="torch._subclasses.functional_tensor:FunctionalTensorMode",
    ProxyMode="torch.fx.experimental.proxy_tensor:ProxyTorchDispatchMode",
    proxy_mode="torch.fx.experimental.proxy_tensor:get_proxy_mode",
    EffectType="torch._library.effects:EffectType",
    register_effect="torch.library:Library._register_effectful_op",
    compile_context="torch._guards:CompileContext.try_get",
    schema=_SCHEMA,
)

TRACING = PrivateNames(
    MODES.feature,
    with_effects="torch._higher_order_ops.effects:with_effects",
    with_mutation="torch._higher_order_ops.auto_functionalize:auto_functionalized",
    with_mutation_v2="torch._higher_order_ops.auto_functionalize:auto_functionalized_v2",
    cond="torch._higher_order_ops.cond:cond_op",
    map="torch._higher_order_ops.map:map_impl",
    scan="torch._higher_order_ops.scan:scan_op",
    while_loop="torch._higher_order_ops.while_loop:while_loop_op",
    split_joint_graph="torch._functorch.partitioners:_extract_fwd_bwd_modules",
    backward_pass="torch._C:_current_graph_task_id",
    to_copy="torch:ops.aten._to_copy",
    storage_id="torch:UntypedStorage._cdata",
)

DYNAMO = PrivateNames(
    "torch.compile",
    translator=f"{_TRANSLATOR}.current_tx",
    import_source=f"{_TRANSLATOR}.import_source",
    call_backend="torch._dynamo.output_graph:OutputGraph.call_user_compiler",
    finish_graph="torch._dynamo.output_graph:OutputGraph.compile_and_call_fx_graph",
    tracing_context="torch._guards:TracingContext.try_get",
    equals_match="torch._dynamo.guards:GuardBuilder.EQUALS_MATCH",
    install_guard="torch._dynamo.guards:install_guard",
    AttrSource="torch._dynamo.source:AttrSource",
    CallSource="torch._dynamo.source:CallFunctionNoArgsSource",
    autograd_config="torch._functorch:config",
    donated_buffer="torch._functorch.config:donated_buffer",
    are_effects_cacheable="torch._higher_order_ops.effects:with_effects._cacheable",
    call_region="torch._higher_order_ops.invoke_subgraph:invoke_subgraph",
    constructors=_CONSTRUCTORS,
)

INDUCTOR = PrivateNames(
    "fusing draws into Inductor's kernels",
    ExternKernel="torch._inductor.ir:ExternKernel",
    pointwise="torch._inductor.ir:Pointwise.create",
    contiguous_strides="torch._inductor.ir:FlexibleLayout.contiguous_strides",
    realize="torch._inductor.ir:TensorBox.realize",
    freeze_layout="torch._inductor.ir:TensorBox.freeze_layout",
    make_loader="torch._inductor.ir:TensorBox.make_loader",
    expand="torch._inductor.lowering:expand",
    fallback_handler="torch._inductor.lowering:fallback_handler",
    register_lowering="torch._inductor.lowering:register_lowering",
    inline_asm="torch._inductor.codegen.triton:TritonOverrides.inline_asm_elementwise",
    guard_or_false="torch._inductor.sizevars:SizeVarAllocator.guard_or_false",
    is_known="torch._inductor.sizevars:SizeVarAllocator.statically_known_true",
    is_known_multiple="torch._inductor.sizevars:SizeVarAllocator.statically_known_multiple_of",
    symbolic_sizes="torch._inductor.utils:convert_shape_to_inductor",
    V="torch._inductor.virtualized:V",
    scalar_ops="torch._inductor.virtualized:ops",
    tree_leaves="torch.utils._pytree:tree_leaves",
    FloorDiv="torch.utils._sympy.functions:FloorDiv",
    Mod="torch.utils._sympy.functions:Mod",
)

TAKE_OVER = PrivateNames(
    "pr.take_over_torch",
    **MODES.paths,
    DispatchKey="torch._C:DispatchKey",
    call_at_key="torch:ops.aten.add.Tensor._op_dk",
    destroy_library="torch.library:Library._destroy",
    truncated_normal="torch.nn.init:_no_grad_trunc_normal_",
    standard_normal="torch.distributions.utils:_standard_normal",
    svd_lowrank="torch._lowrank:_svd_lowrank",
    approximate_basis="torch._lowrank:get_approximate_basis",
    is_transformed="torch._C:_are_functorch_transforms_active",
    begin_compiling="torch._guards:CompileContext.__init__",
)

# Apart from the above, since a torch may be built without torch.distributed.
DTENSOR = PrivateNames(
    TAKE_OVER.feature,
    handlers="torch.distributed.tensor:DTensor._op_dispatcher._custom_op_handlers",
    make="torch.distributed.tensor._api:_dtensor_init_helper",
)

JAGGED = PrivateNames(
    TAKE_OVER.feature,
    NestedTensor="torch.nested._internal.nested_tensor:NestedTensor",
    from_padded="torch.nested._internal.nested_tensor:nested_from_padded",
    attention="torch.nested._internal.ops:jagged_scaled_dot_product_attention",
)
