! The same calls in each of MPI's three Fortran bindings. The includer declares `requests` and `status`.
integer, parameter :: n = 9000
integer, pointer, contiguous, asynchronous :: mine(:), theirs(:), table(:, :)
integer, target, asynchronous :: seen(n), base(n)
integer :: expected(90, 100), rank, ranks, after, before, count, error, i

call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
after = mod(rank + 1, ranks)
before = mod(rank + ranks - 1, ranks)
base = [(i, i = 1, n)]
mine => on_gpu(base + rank)
theirs => on_gpu(0 * base)

call MPI_Irecv(theirs, n, MPI_INTEGER, before, 1, MPI_COMM_WORLD, requests(1), error)
call MPI_Isend(mine, n, MPI_INTEGER, after, 1, MPI_COMM_WORLD, requests(2), error)
call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
call require(all(on_host(theirs) == base + before), 'GPU to GPU')

seen = 0
call MPI_Sendrecv(mine, n - 1, MPI_INTEGER, after, 2, seen, n, MPI_INTEGER, before, 2, MPI_COMM_WORLD, status, error)
call MPI_Get_count(status, MPI_INTEGER, count, error)
call require(count == n - 1 .and. all(seen(:n - 1) == base(:n - 1) + before) .and. seen(n) == 0, 'GPU to host')

call MPI_Allreduce(MPI_IN_PLACE, mine, n, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, error)
call require(all(on_host(mine) == base + ranks - 1), 'MPI_Allreduce in place')

call MPI_Iallreduce(mine, theirs, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1), error)
call MPI_Wait(requests(1), status, error)
call require(all(on_host(theirs) == (base + ranks - 1) * ranks), 'MPI_Iallreduce')

! Strided sections: single elements backwards, parts of columns, and one in host memory.
mine => on_gpu(base + rank)
theirs => on_gpu(0 * base)
table(1:90, 1:100) => theirs
call MPI_Sendrecv(mine(n:1:-3), n / 3, MPI_INTEGER, after, 3, table(11:70, 2:100:2), n / 3, MPI_INTEGER, before, 3, &
                  MPI_COMM_WORLD, status, error)
expected = 0
expected(11:70, 2:100:2) = reshape(base(n:1:-3) + before, [60, 50])
call require(all(on_host(theirs) == reshape(expected, [n])), 'strided sections')

seen = 0
call MPI_Sendrecv(mine(2:n:2), n / 2, MPI_INTEGER, after, 4, seen(1:n:2), n / 2, MPI_INTEGER, before, 4, &
                  MPI_COMM_WORLD, status, error)
call require(all(seen(1:n:2) == base(2:n:2) + before) .and. all(seen(2:n:2) == 0), 'a strided section on the host')
