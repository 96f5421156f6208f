#include "arch/disassembler.h"

#if defined(STAKEOUT_STATIC) || defined(STAKEOUT_WITHOUT_ZYDIS)

bool arch_can_disassemble(void)
{
    return false;
}

unsigned arch_instruction_size(const unsigned char *code, size_t size)
{
    (void)code, (void)size;
    return 1;
}

struct instruction_text arch_disassemble(const unsigned char *code, size_t size, uint64_t address)
{
    (void)code, (void)size, (void)address;
    return (struct instruction_text){.text = "(bad)"};
}

#else

#include <Zydis/Zydis.h>

bool arch_can_disassemble(void)
{
    return true;
}

static ZydisDecoder make_decoder(void)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return decoder;
}

unsigned arch_instruction_size(const unsigned char *code, size_t size)
{
    ZydisDecoder decoder = make_decoder();
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    ZydisDecodedInstruction decoded;
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &decoded)) ? decoded.length
                                                                                             : 1;
}

static ZydisFormatter make_formatter(void)
{
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    static const ZydisFormatterProperty paddings[] = {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                                      ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                                      ZYDIS_FORMATTER_PROP_IMM_PADDING};
    for (size_t i = 0; i < sizeof paddings / sizeof *paddings; i++)
        ZydisFormatterSetProperty(&formatter, paddings[i], ZYDIS_PADDING_DISABLED);
    return formatter;
}

struct instruction_text arch_disassemble(const unsigned char *code, size_t size, uint64_t address)
{
    ZydisDecoder decoder = make_decoder();
    ZydisFormatter formatter = make_formatter();
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct instruction_text instruction = {0};
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, size, &decoded, operands)) ||
        ZYAN_FAILED(ZydisFormatterFormatInstruction(&formatter, &decoded, operands,
                                                    decoded.operand_count_visible, instruction.text,
                                                    sizeof instruction.text, address, NULL)))
        return (struct instruction_text){.text = "(bad)"};
    return instruction;
}

#endif
