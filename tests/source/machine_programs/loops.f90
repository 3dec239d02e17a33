! A comment that ends a line says what the tests expect of it at -O2.
module kernels
  implicit none                         ! never
contains
  subroutine unused_sum(a, n)
    integer, intent(in) :: n            ! never
    real, intent(in) :: a(n)            ! never
    real :: total                       ! never
    integer :: i
    outer: do i = 1, n                  ! vanishes
      total = total + a(i)              ! none
    end do outer                        ! never
  end subroutine

  real function used_sum(a, n)
    integer, intent(in) :: n
    real, intent(in) :: a(n)
    integer :: i
    used_sum = 0
    do i = 1, n                         ! code
      used_sum = used_sum &             ! code
        + 2 &                           ! never
        * a(i)                          ! never
    end do                              ! never
  end function

  subroutine cleared(a)
    real, intent(out) :: a(1000)
    integer :: i
    do i = 1, 1000                      ! never
      a(i) = 0                          ! never
    end do
  end subroutine
end module

program bench
  use kernels                           ! never
  real :: a(1000), x
  integer :: i
  call random_number(a)                 ! code
  do i = 1, 1000000000                  ! vanishes
    x = a(mod(i, 1000) + 1)             ! none
  end do
  print *, a(1)                         ! code
end program
