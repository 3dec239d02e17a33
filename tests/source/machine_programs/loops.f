C     A comment that ends a line says what the tests expect at -O2.
      SUBROUTINE READS(A, N, R)
      REAL A(N)                         ! never
      TWICE(Y) = 2 * Y                  ! never
      DO 10 J = 1, N                    ! vanishes
      DO 10 I = 1, N                    ! none
         X = A(I)                       ! none
   10 CONTINUE                          ! never
      DO 20 I = 1, N                    ! code
         R = R +                        ! code
     &       TWICE(A(I))                ! never
   20 CONTINUE
      END
