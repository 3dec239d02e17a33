! Nothing uses the sum, so the optimizer drops its loop.
subroutine unused_sum(p, n)
  integer :: n, p(n), i, s
  s = 0
  do i = 1, n
    s = s + p(i)
  end do
  print *, "summed"
end subroutine
