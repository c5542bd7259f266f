! The Fortran module on real ranks, against Fortran's own matmul. Whole numbers keep sums exact.
program bindings
    use, intrinsic :: iso_fortran_env, only: dp => real64, error_unit
    use mpi_f08
    use vqtc
    implicit none
    type(vqtc_context) :: context
    character(200) :: message
    integer :: stat

    call MPI_Init()
    call contexts()
    call vqtc_context_create(context, MPI_COMM_WORLD%MPI_VAL, memory_limit="64 MiB   ", threads=1, timeout=60.0_dp)
    call sections()
    call components()
    call uneven_slabs()
    call conjugates_on_a_root()
    call block_cyclic_grid()
    call eight_axes()
    call three_operands()
    call refusals()
    call abandonment()
    call MPI_Finalize()
    print "(a)", "all ok"

contains

    subroutine check(holds, claim)
        logical, intent(in) :: holds
        character(*), intent(in) :: claim

        if (holds) return
        write (error_unit, "(a)") "failed: "//claim, "latest error: "//trim(message)
        error stop
    end subroutine

    subroutine check_failure(status, text)
        integer, intent(in) :: status
        character(*), intent(in) :: text

        call check(stat == status .and. index(message, text) > 0, text)
    end subroutine

    pure function numbers(rows, columns, seed)
        integer, intent(in) :: rows, columns, seed
        real(dp) :: numbers(rows, columns)
        integer :: i

        numbers = reshape([(mod(i*i*seed + i, 23) - 11, i=1, rows*columns)], [rows, columns])
    end function

    subroutine contexts()
        type(vqtc_context) :: other
        type(vqtc_tensor) :: t
        type(vqtc_error) :: error
        real(dp), target :: a(80, 80), b(80, 80)
        integer :: rank

        call MPI_Comm_rank(MPI_COMM_WORLD, rank)
        call vqtc_context_create(other, MPI_COMM_WORLD%MPI_VAL, merge("lots", "2GiB", rank == 1), &
                                 stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_ARGUMENT, "lots")
        error = vqtc_last_error()
        call check(error%rank == 1 .and. error%message == trim(message), "every rank blames rank 1")

        call vqtc_context_create(other, device="abacus", stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_UNSUPPORTED, "abacus")
        call vqtc_context_create(other, memory_limit="100", threads=2, device="cpu  ")
        call check(other%rank == 0 .and. other%ranks == 1 .and. other%threads == 2, "a serial context")
        a = 1
        call vqtc_tensor_create(t, other, a)
        call vqtc_einsum(other, "ij,jk->ik", [t, t], b, stat=stat)
        error = vqtc_last_error()
        call check(stat == VQTC_ERROR_ADMISSION .and. error%cap == 100 .and. error%required_bytes > 100, "admission")
        call vqtc_tensor_destroy(t)
        call vqtc_context_close(other)
        call vqtc_context_close(other)
    end subroutine

    subroutine sections()
        real(dp), target :: a(-2:9, 0:6), b(7, 5), c(9, 9), trace
        real(dp) :: expected(9, 9)
        type(vqtc_tensor) :: t(3)
        character(20) :: padded = "ij,jk->ik"

        a = numbers(12, 7, 3)
        b = numbers(7, 5, 5)
        c = 7
        expected = c
        expected(2:8:2, 3:7) = 2*matmul(a(9:-2:-3, :), b) - 0.5_dp*7
        call vqtc_tensor_create(t(1), context, a(9:-2:-3, :))
        call vqtc_tensor_create(t(2), context, b)
        call vqtc_tensor_create(t(3), context, c(2:8:2, 3:7))
        call vqtc_einsum(context, padded, t(1:2), t(3), alpha=2, beta=-0.5_dp, compensated=.true.)
        call check(all(c == expected), "sections are used in place, and their neighbours are left alone")

        call vqtc_tensor_destroy(t(1))
        call vqtc_tensor_create(t(1), context, a)
        expected(9:3:-1, 1) = sum(a, dim=1)
        expected(2, 2:8) = sum(a, dim=1)
        call vqtc_einsum(context, "ij->j", t(1:1), c(9:3:-1, 1))
        call vqtc_einsum(context, "ij->j", t(1:1), c(2, 2:8))
        call check(all(c == expected), "sections as plain outputs")
        trace = context%rank
        call vqtc_einsum(context, "ij->", t(1:1), trace)
        call check(trace == sum(a), "one operand with its own lower bounds, and a scalar output")
        call vqtc_einsum(context, "ij->", t(1:1), trace, beta=2.0)
        call check(trace == 3*sum(a), "a plain output is added to")
        trace = context%rank
        call vqtc_einsum(context, "ij->", t(1:1), trace, beta=1, stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_DISAGREEMENT, "checksum")
        call vqtc_tensor_destroy(t)
    end subroutine

    ! A compiler that cannot pass one in place must not get a wrong result.
    subroutine components()
        complex(dp), target :: z(5)
        real(dp) :: total
        type(vqtc_tensor) :: t

        z = (1, 2)
        call vqtc_tensor_create(t, context, z(::2)%im, stat=stat, errmsg=message)
        if (stat == VQTC_OK) then
            call vqtc_einsum(context, "i->", [t], total)
            call check(total == 6, "a component as an operand")
            call vqtc_tensor_destroy(t)
        else
            call check_failure(VQTC_ERROR_ARGUMENT, "pass a copy")
        end if
    end subroutine

    ! Rank r has 150 * r slices, so rank 0 has none.
    subroutine uneven_slabs()
        real(dp), allocatable, target :: whole(:, :), mine(:, :, :)
        real(dp), target :: gram(3, 3)
        type(vqtc_tensor) :: b
        integer :: first, slices

        slices = 75*context%ranks*(context%ranks - 1)
        first = 75*context%rank*(context%rank - 1)
        allocate (whole, source=numbers(3, 2*slices, 7))
        allocate (mine, source=reshape(whole(:, 2*first + 1:), [3, 2, 150*context%rank]))
        call vqtc_tensor_create(b, context, mine, vqtc_split(3))
        call check(all(vqtc_tensor_shape(b) == [3, 2, slices]), "the whole shape follows from the parts")
        call vqtc_einsum(context, "miP,niP->mn", [b, b], gram, order="Pi")
        call check(all(gram == matmul(whole, transpose(whole))), "uneven slabs")
        call vqtc_einsum(context, "miP,niP->mn", [b, b], gram, order="Pq", stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_ARGUMENT, "order")
        call vqtc_tensor_destroy(b)
    end subroutine

    subroutine conjugates_on_a_root()
        complex(dp), target :: z(6, 4), s(4, 4)
        type(vqtc_tensor) :: t(2)

        z = cmplx(numbers(6, 4, 2), numbers(6, 4, 9), dp)
        call vqtc_tensor_create(t(1), context, z)
        if (context%rank == 1) then
            call vqtc_tensor_create(t(2), context, s, vqtc_root(1))
        else
            call vqtc_tensor_create(t(2), context, vqtc_root(1))
        end if
        call vqtc_einsum(context, "Gm,Gn->mn", [vqtc_conj(t(1)), t(1)], t(2), alpha=(0, 1))
        if (context%rank == 1) call check(all(s == (0, 1)*matmul(conjg(transpose(z)), z)), "a conjugate")
        call vqtc_einsum(context, "Gm,Gn->mn", [t(1), t(1)], s)
        call check(all(s == matmul(transpose(z), z)), "a plain complex output")
        call vqtc_tensor_destroy(t)
    end subroutine

    ! As ScaLAPACK lays out a matrix: a 1 x ranks grid, with the first block of columns on rank 1.
    subroutine block_cyclic_grid()
        real(dp), target :: whole(5, 11), copy(5, 11)
        real(dp), allocatable, target :: mine(:, :)
        type(vqtc_tensor) :: t
        integer :: j, owners(11)

        whole = numbers(5, 11, 4)
        owners = mod([1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6], context%ranks)
        allocate (mine(5, count(owners == context%rank)))
        mine = whole(:, pack([(j, j=1, 11)], owners == context%rank))
        call vqtc_tensor_create(t, context, mine, vqtc_grid(vqtc_split(1, block=2, parts=1), &
                                                            vqtc_split(2, block=2, parts=context%ranks, source=1)))
        call vqtc_einsum(context, "ij->ij", [t], copy)
        call check(all(copy == whole), "a block-cyclic grid")
        call vqtc_tensor_destroy(t)
    end subroutine

    subroutine eight_axes()
        complex(dp), target :: a(2, 1, 3, 2, 1, 2, 2, 3), b(3, 2, 2, 1, 2, 3, 1, 2)
        type(vqtc_tensor) :: t

        a = reshape(cmplx(numbers(12, 12, 3), numbers(12, 12, 8), dp), shape(a))
        call vqtc_tensor_create(t, context, a)
        call vqtc_einsum(context, "abcdefgh->hgfedcba", [t], b)
        call check(all(b == reshape(a, shape(b), order=[8, 7, 6, 5, 4, 3, 2, 1])), "eight axes")
        call vqtc_tensor_destroy(t)
    end subroutine

    subroutine three_operands()
        complex(dp), target :: u(5, 3)
        real(dp), target :: f(5, 5)
        complex(dp) :: g(3, 3)
        type(vqtc_tensor) :: t(2)

        u = cmplx(numbers(5, 3, 2), numbers(5, 3, 6), dp)
        f = numbers(5, 5, 4)
        call vqtc_tensor_create(t(1), context, f)
        call vqtc_tensor_create(t(2), context, u)
        call vqtc_einsum(context, "mn,nj,mi->ij", [t, vqtc_conj(t(2))], g, path="[(0, 2), (0, 1)]")
        call check(all(g == matmul(conjg(transpose(u)), matmul(f, u))), "three operands")
        call vqtc_einsum(context, "mn,nj,mi->ij", [t, t(2)], g, path="[(0, 7)]", stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_ARGUMENT, "path")
        call vqtc_tensor_destroy(t)
    end subroutine

    ! Each mistake is made on one rank, and reported on all.
    subroutine refusals()
        real(dp), target :: a(2, 2), wide(2, 3)
        type(vqtc_tensor) :: t, never_made

        a = context%rank
        call vqtc_tensor_create(t, context, a, stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_DISAGREEMENT, "checksum")
        call vqtc_tensor_create(t, context, a, vqtc_split(merge(0, 2, context%rank == 1)), stat, message)
        call check_failure(VQTC_ERROR_ARGUMENT, "rank 1: a split must name one of the array's axes")

        a = 1
        call vqtc_tensor_create(t, context, a)
        if (context%rank == 1) then
            call vqtc_einsum(context, "ij->ji", [t], t, alpha="two", stat=stat, errmsg=message)
        else
            call vqtc_einsum(context, "ij->ji", [t], t, alpha=2, stat=stat, errmsg=message)
        end if
        call check_failure(VQTC_ERROR_ARGUMENT, "rank 1: alpha and beta")
        call vqtc_einsum(context, "ij->ji", [t], vqtc_conj(t), stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_ARGUMENT, "out cannot be a conjugate")
        call vqtc_einsum(context, "ij->ji", [never_made], t, stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_ARGUMENT, "an operand has not been created")
        call vqtc_einsum(context, merge("ij->jk", "ij->ji", context%rank == 1), [t], t, stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_ARGUMENT, "rank 1: ")
        call vqtc_einsum(context, "ij->ji", [t], wide, stat=stat, errmsg=message)
        call check_failure(VQTC_ERROR_ARGUMENT, "shape")
        call check(all(a == 1), "a refusal writes nothing")
        call vqtc_tensor_destroy(t)
    end subroutine

    subroutine abandonment()
        real(dp), target :: a(1) = 1
        type(vqtc_tensor) :: t

        if (context%rank == 1) then
            call vqtc_context_abandon(context, "no input file")
        else
            call vqtc_tensor_create(t, context, a, stat=stat, errmsg=message)
            call check_failure(VQTC_ERROR_ABANDONED, "no input file")
            call vqtc_context_close(context)
        end if
    end subroutine
end program
