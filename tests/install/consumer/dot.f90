program dot_product_of_a_vector
    use, intrinsic :: iso_fortran_env, only: real64
    use vqtc
    implicit none
    real(real64), target :: x(3) = [1, 2, 3], dot
    type(vqtc_context) :: context
    type(vqtc_tensor) :: vector

    call vqtc_context_create(context)
    call vqtc_tensor_create(vector, context, x)
    call vqtc_einsum(context, "i,i->", [vector, vector], dot)
    print "(i0)", nint(dot)
    call vqtc_context_close(context)
end program
