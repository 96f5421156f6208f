! A module's procedure, a contained one, an external one and an OpenMP region. It waits in the innermost.
module heat
  implicit none
contains
  subroutine relax(n)
    integer :: n
    !$omp parallel num_threads(1)
    call smooth(n)
    !$omp end parallel
  contains
    subroutine smooth(seconds)
      integer :: seconds
      call report()
      call sleep(seconds)
      print *, seconds
    end subroutine
  end subroutine
end module

subroutine report()
  print '(a)', 'ready'
  flush(6)
end subroutine

program simulate
  use heat
  call relax(60)
  call count()
end program
