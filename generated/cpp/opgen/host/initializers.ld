/* Keeps the loader from running the static initialisers of bodies that were compiled for an instruction set that the
   CPU may lack. invoke.cc runs those of the set that it chooses. */
SECTIONS
{
  .opgen_initializers : ALIGN(8)
  {
    initializers_avx2 = .;
    KEEP(*body_avx2.dir*(.init_array))
    initializers_avx2_end = .;
    initializers_avx512 = .;
    KEEP(*body_avx512.dir*(.init_array))
    initializers_avx512_end = .;
  }
}
INSERT AFTER .fini_array;
