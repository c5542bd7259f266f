! Part of vqtc.f90: the arguments that every procedure in einsum.inc takes.
type(vqtc_context), intent(in) :: context
character(*), intent(in) :: subscripts
type(vqtc_tensor), intent(in) :: operands(:)
class(*), intent(in), optional :: alpha, beta
character(*), intent(in), optional :: order, path
logical, intent(in), optional :: compensated
integer, intent(out), optional :: stat
character(*), intent(inout), optional :: errmsg
