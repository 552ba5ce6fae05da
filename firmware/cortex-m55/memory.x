/* Arm's MPS3 board with the AN547 image. The vector table is in its ITCM, and all else of flash in its SRAM. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 18M
  RAM   : ORIGIN = 0x20000000, LENGTH = 512K
}

_stext = 0x01000000;
