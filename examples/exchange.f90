! The exchange matrix from a three-index tensor of which each rank holds a slab:
!
!     X(m,i,P) = sum over n of B(m,n,P) * C(n,i)
!     K(m,n)   = sum over P and i of X(m,i,P) * X(n,i,P)
program exchange
    use, intrinsic :: iso_fortran_env, only: dp => real64
    use mpi_f08
    use vqtc
    implicit none
    integer, parameter :: nbasis = 40, nocc = 8, naux = 125
    real(dp), allocatable, target :: my_b(:, :, :), my_x(:, :, :), orbitals(:, :)
    real(dp) :: k(nbasis, nbasis), expected(nbasis, nbasis), half(nbasis, nocc)
    type(vqtc_context) :: context
    type(vqtc_tensor) :: b, c, x
    integer :: level, first, last, m, i, p

    call MPI_Init_thread(MPI_THREAD_FUNNELED, level)
    call vqtc_context_create(context, MPI_COMM_WORLD%MPI_VAL, memory_limit="256MiB")

    first = naux*context%rank/context%ranks + 1
    last = naux*(context%rank + 1)/context%ranks
    allocate (my_b(nbasis, nbasis, first:last), my_x(nbasis, nocc, first:last), orbitals(nbasis, nocc))
    do p = first, last
        my_b(:, :, p) = slice(p)
    end do
    do concurrent(m=1:nbasis, i=1:nocc)
        orbitals(m, i) = sin(m*i*acos(-1.0_dp)/(nbasis + 1))
    end do

    call vqtc_tensor_create(b, context, my_b, vqtc_split(3))
    call vqtc_tensor_create(x, context, my_x, vqtc_split(3))
    call vqtc_tensor_create(c, context, orbitals)
    call vqtc_einsum(context, "mnP,ni->miP", [b, c], x)
    ! With P outermost in the sum, each rank adds up its own slab, and little else moves.
    call vqtc_einsum(context, "miP,niP->mn", [x, x], k, order="Pi")

    expected = 0
    do p = 1, naux
        half = matmul(slice(p), orbitals)
        expected = expected + matmul(half, transpose(half))
    end do
    if (.not. all(abs(k - expected) < 1e-12_dp*maxval(expected))) error stop "K is wrong"
    if (context%rank == 0) print "(a, es24.16)", "sum of K:", sum(k)

    call vqtc_tensor_destroy(b)
    call vqtc_tensor_destroy(c)
    call vqtc_tensor_destroy(x)
    call vqtc_context_close(context)
    call MPI_Finalize()

contains

    ! A model of B(:,:,p) for functions along a chain.
    function slice(p)
        integer, intent(in) :: p
        real(dp) :: slice(nbasis, nbasis)
        integer :: m, n

        do concurrent(m=1:nbasis, n=1:nbasis)
            slice(m, n) = exp(-0.3_dp*(m - n)**2)/(1 + abs(0.5_dp*(m + n) - real(p*nbasis, dp)/naux))
        end do
    end function
end program
