"""Words that change the number beside them, as regular expressions.

They make it unclear, and are not read, since most have a second meaning: a German Billion is a
trillion, "au moins 5" is not -5, and the Korean for 10,000 also means "only".
"""
# ruff: noqa: RUF001 (the letters of other scripts are meant)

_MAGNITUDES = r"""
    (?:m|b|tr|quadr|quint)il+[ijyh]*(?:[oó]n|oen|oon|ão|õe|un|ó|[aá]r)\w*
    mn mln mil mill mio mi[ae] mii mrd mld mds? bln bio bi tn trn cr lacs? grand (?-i:k)
    thou (?-i:MM|T€|TEUR|TCHF|TUSD|[kM](?:EUR|USD|CHF|GBP|SEK|NOK|DKK))
    milles? mila miles\ de tausend\w* tsd duizend tus[ei]nd?e? tuhat\w*
    tys tysi\w+ tis tis[íuo][cćč]\w*
    ezer t[uū]kst\w* þúsund hiljad\w+ bin ribu rb juta jt elfu libo
    triệu t[ỷỉ] nghìn ngàn trăm vạn hundert honderd hundra hundre cientos? centaines? yüz ratus
    dutzend douzaines? docenas? dúzias? dozzin[ae]
    к тыс\w* тис тисяч\w* млн млрд трлн (?:м|б|тр)[иі]л+[иіьй]+[оая][нр]\w*
    хил хиляд\w* хиљад\w* мың
    сот(?:ен|ни) дюжин\w* χιλ χιλι[αά]δ\w* εκ εκατ εκατομ\w* δισ δις δισεκ\w* τρισεκ\w*
"""
# No word boundary follows these: their scripts join words, or add endings.
_MAGNITUDE_STEMS = r"""
    [多余餘个個来]?(?:[十拾佰仟万萬亿億兆半]|百(?!分)|千(?![克米瓦卡焦])) [십백천만억] 조(?!각)
    [أاآ]لا?ف م[لي]ا?[يی]+[وان] م[يی]ل[يی][وا] بليون تريليون هزار ہزار لاکھ کروڑ ارب
    אל[ףפ] מיליו[ןנ] מיליארד
    सौ हज\u093c?ार ह\u095bार लाख करो कोटी अरब खरब मिलियन बिलियन
    হাজার লাখ লক্ষ কোটি মিলিয়ন હજાર લાખ કરોડ
    ஆயிர இ?லட்ச கோடி மில்லியன் వేల లక్ష కోట్ ಸಾವಿರ ಲಕ್ಷ ಕೋಟಿ ലക്ഷ കോടി
    สิบ ร้อย พัน หมื่น แสน ล้าน ລ້ານ ພັນ លាន ពាន់ သိန်း သန်း ათას მილიონ հազար միլիոն ሺ ሚሊዮን
"""
_FRACTIONS = r"""
    and\ (?:a\ |one[\ -])?(?:half|third|quarter) factorial to\ the\ (?:\w+\ )?power
    point\ (?:zero|one|two|three|four|five|six|seven|eight|nine)
    halves thirds fourths fifths sixths sevenths eighths ninths
    tenths hundredths thousandths y\ medi[oa] et\ demie? e\ mei[oa] e\ mezz[oa] с\ половиной
"""
_BELOW_ZERO = (
    r"(?:\w{1,12}\ |°[CF]?\ )?(?:below\ zero|unter\ null|bajo\ cero|sous\ zéro|ниже\ нуля)"
)
_MINUS = r"""
    moins menos meno m[ií]nusz? mii?nus eksi âm n[eé]gati[vf]\w* м[иі]нус μείον πλην
    سالب ناقص منف[یي] מינוס माइनस ऋण
"""
_MINUS_STEMS = r"[负負] 零下 氷点下 マイナス 마이너스 영하 음수 ลบ (?<!百)分[之の] 분의"


def _any_of(words: str) -> str:
    return "|".join(words.replace(r"\ ", r"\s").split())


# Not `\b`, since Chinese puts no space before a foreign word.
WORD_START = r"(?<![A-Za-z\u00c0-\u052f])"
AFTER = (
    rf"(?i:{_any_of(_MAGNITUDES + _FRACTIONS)}|{_BELOW_ZERO})(?![^\W\d_])"
    rf"|{_any_of(_MAGNITUDE_STEMS)}|分[之の]|분의"
)
BEFORE = rf"{WORD_START}(?i:{_any_of(_MINUS)})|{_any_of(_MINUS_STEMS)}|[万萬亿億千百]零?"
