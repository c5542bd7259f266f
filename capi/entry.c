/* The public symbols. */
#include "entry.h"

const char *vqtc_version(void) { return VQTC_VERSION; }

const vqtc_error *vqtc_last_error(void) { return guest_error(); }

ENTRY(vqtc_parse_bytes(const char *text, int64_t *bytes), goParseBytes(IN(text), bytes))
ENTRY(vqtc_context_create(int32_t comm, const vqtc_context_options *options,
                          vqtc_context **context),
      goContextCreate(comm, IN(options), HANDLE_OUT(context)))
ENTRY(vqtc_context_cached(int32_t comm, vqtc_context **context),
      goContextCached(comm, HANDLE_OUT(context)))
ENTRY(vqtc_context_create_serial(const vqtc_context_options *options, vqtc_context **context),
      goContextCreateSerial(IN(options), HANDLE_OUT(context)))
ENTRY(vqtc_context_describe(vqtc_context *context, vqtc_context_info *info),
      goContextDescribe(HANDLE(context), info))
ENTRY(vqtc_context_follow(vqtc_context *context, void *stream),
      goContextFollow(HANDLE(context), HANDLE(stream)))
ENTRY(vqtc_context_close(vqtc_context *context, vqtc_shutdown *outcome),
      goContextClose(HANDLE(context), outcome))
ENTRY(vqtc_context_abandon(vqtc_context *context, const char *reason, vqtc_shutdown *outcome),
      goContextAbandon(HANDLE(context), IN(reason), outcome))
ENTRY(vqtc_descriptor_block(const vqtc_descriptor *descriptor, const uint64_t *begin,
                            const uint64_t *end, uint64_t value_epoch, vqtc_value_ref *block),
      goDescriptorBlock(IN(descriptor), IN(begin), IN(end), value_epoch, block))
ENTRY(vqtc_registry_create(vqtc_registry **registry), goRegistryCreate(HANDLE_OUT(registry)))
ENTRY(vqtc_registry_destroy(vqtc_registry *registry), goRegistryDestroy(HANDLE(registry)))
ENTRY(vqtc_registry_add(vqtc_registry *registry, const vqtc_descriptor *descriptor,
                        uint64_t value_epoch, uint64_t placement_epoch),
      goRegistryAdd(HANDLE(registry), IN(descriptor), value_epoch, placement_epoch))
ENTRY(vqtc_registry_epochs(vqtc_registry *registry, const vqtc_token *tensor, uint64_t *value_epoch,
                           uint64_t *placement_epoch),
      goRegistryEpochs(HANDLE(registry), IN(tensor), value_epoch, placement_epoch))
ENTRY(vqtc_registry_begin_write(vqtc_registry *registry, const vqtc_token *tensor),
      goRegistryBeginWrite(HANDLE(registry), IN(tensor)))
ENTRY(vqtc_registry_end_write(vqtc_registry *registry, const vqtc_token *tensor,
                              uint64_t value_epoch, uint64_t placement_epoch),
      goRegistryEndWrite(HANDLE(registry), IN(tensor), value_epoch, placement_epoch))
ENTRY(vqtc_session_required_bytes(const vqtc_operation *operation, int64_t rank,
                                  int64_t provider_bytes, int64_t *bytes),
      goSessionRequiredBytes(IN(operation), rank, provider_bytes, bytes))
ENTRY(vqtc_session_preferred_bytes(const vqtc_operation *operation, int64_t rank,
                                   int64_t provider_bytes, int64_t threads, int64_t *bytes),
      goSessionPreferredBytes(IN(operation), rank, provider_bytes, threads, bytes))
ENTRY(vqtc_session_create(const vqtc_operation *operation, int64_t rank, int64_t cap,
                          int64_t provider_bytes, vqtc_registry *registry, vqtc_session **session),
      goSessionCreate(IN(operation), rank, cap, provider_bytes, HANDLE(registry),
                      HANDLE_OUT(session)))
ENTRY(vqtc_session_destroy(vqtc_session *session), goSessionDestroy(HANDLE(session)))
ENTRY(vqtc_contract(vqtc_context *context, vqtc_session *session, const vqtc_provider *provider,
                    vqtc_result **result),
      goContract(&call, HANDLE(context), HANDLE(session), IN(provider), HANDLE_OUT(result)))
ENTRY(vqtc_contract_decline(vqtc_context *context, const vqtc_error *why),
      goContractDecline(HANDLE(context), IN(why)))
ENTRY(vqtc_session_report(vqtc_session *session, vqtc_report *report),
      goSessionReport(HANDLE(session), report))
ENTRY(vqtc_result_matrix(vqtc_result *result, vqtc_matrix *matrix),
      goResultMatrix(HANDLE(result), matrix))
ENTRY(vqtc_result_value(vqtc_result *result, vqtc_value_ref *value),
      goResultValue(HANDLE(result), value))
ENTRY(vqtc_result_destroy(vqtc_result *result), goResultDestroy(HANDLE(result)))
ENTRY(vqtc_session_contribution(vqtc_session *session, int64_t row,
                                vqtc_contribution *contribution),
      goSessionContribution(HANDLE(session), row, contribution))
ENTRY(vqtc_session_manifest(vqtc_session *session, vqtc_packet *manifest),
      goSessionManifest(HANDLE(session), manifest))
ENTRY(vqtc_session_check_manifest(vqtc_session *session, const void *data, int64_t size),
      goSessionCheckManifest(HANDLE(session), IN(data), size))
ENTRY(vqtc_session_produce(vqtc_session *session, int64_t row, const void *left, const void *right,
                           vqtc_packet *packet),
      goSessionProduce(HANDLE(session), row, IN(left), IN(right), packet))
ENTRY(vqtc_session_consume(vqtc_session *session, const void *data, int64_t size,
                           vqtc_packet *next),
      goSessionConsume(HANDLE(session), IN(data), size, next))
ENTRY(vqtc_session_retire(vqtc_session *session, int64_t row),
      goSessionRetire(HANDLE(session), row))
ENTRY(vqtc_session_publish(vqtc_session *session, vqtc_result **result),
      goSessionPublish(HANDLE(session), HANDLE_OUT(result)))
ENTRY(vqtc_tensor_create(vqtc_context *context, const vqtc_array *local,
                         const vqtc_placement *placement, vqtc_tensor **tensor),
      goTensorCreate(&call, HANDLE(context), IN(local), IN(placement), NULL, HANDLE_OUT(tensor)))
ENTRY(vqtc_tensor_create_polled(vqtc_context *context, const vqtc_array *local,
                                const vqtc_placement *placement, const vqtc_run_options *run,
                                vqtc_tensor **tensor),
      goTensorCreate(&call, HANDLE(context), IN(local), IN(placement), IN(run), HANDLE_OUT(tensor)))
ENTRY(vqtc_tensor_describe(vqtc_tensor *tensor, vqtc_layout *layout, vqtc_array *local),
      goTensorDescribe(HANDLE(tensor), layout, local))
ENTRY(vqtc_tensor_destroy(vqtc_tensor *tensor), goTensorDestroy(HANDLE(tensor)))
ENTRY(vqtc_einsum(vqtc_context *context, const char *subscripts, vqtc_tensor *left,
                  vqtc_tensor *right, vqtc_tensor *out, const vqtc_einsum_options *options,
                  const vqtc_run_options *run),
      goEinsum(&call, HANDLE(context), IN(subscripts), HANDLE(left), HANDLE(right), HANDLE(out),
               IN(options), IN(run)))
ENTRY(vqtc_plan_create(const char *subscripts, const vqtc_layout *operands, int64_t count,
                       const vqtc_placement *output, int64_t ranks,
                       const vqtc_einsum_options *options, vqtc_plan **plan),
      goPlanCreate(IN(subscripts), IN(operands), count, IN(output), ranks, IN(options),
                   HANDLE_OUT(plan)))
ENTRY(vqtc_plan_destroy(vqtc_plan *plan), goPlanDestroy(HANDLE(plan)))
ENTRY(vqtc_plan_output(vqtc_plan *plan, vqtc_layout *layout), goPlanOutput(HANDLE(plan), layout))
ENTRY(vqtc_plan_path(vqtc_plan *plan, char path[VQTC_TEXT_BYTES]), goPlanPath(HANDLE(plan), path))
ENTRY(vqtc_plan_required_bytes(vqtc_plan *plan, int64_t rank, const vqtc_array *operands,
                               const vqtc_array *out, const vqtc_run_options *run, int64_t *bytes),
      goPlanRequiredBytes(&call, HANDLE(plan), rank, IN(operands), IN(out), IN(run), bytes))
ENTRY(vqtc_layout_local(const vqtc_layout *layout, int64_t rank, int64_t ranks,
                        int64_t shape[VQTC_MAX_AXES], int64_t *holds),
      goLayoutLocal(IN(layout), rank, ranks, shape, holds))
ENTRY(vqtc_plan_census(vqtc_plan *plan, vqtc_census *census), goPlanCensus(HANDLE(plan), census))
ENTRY(vqtc_plan_fewest_ranks(vqtc_plan *plan, const vqtc_census *census, int64_t *ranks),
      goPlanFewestRanks(HANDLE(plan), IN(census), ranks))
ENTRY(vqtc_plan_run(vqtc_context *context, vqtc_plan *plan, const vqtc_array *operands,
                    const vqtc_array *out, const vqtc_run_options *run, vqtc_report *report),
      goPlanRun(&call, HANDLE(context), HANDLE(plan), IN(operands), IN(out), IN(run), report))

static void release_attribute(void *value) {
    guest_call call;
    if (guest_enter(&call)) {
        goAttributeDeleted(HANDLE(value));
        guest_leave(&call);
    }
}

int guest_attribute_deleted(uintptr_t comm, int keyval, void *value, void *state) {
    (void)comm, (void)keyval, (void)state;
    guest_with_signal_stack(release_attribute, value);
    return 0;
}
